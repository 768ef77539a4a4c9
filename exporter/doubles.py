"""WebGPU has no float64. What a model computes in it from constants alone, such as angles, is computed here."""

from typing import Any

import torch
from executorch.backends.transforms.utils import create_constant_placeholder, delete_constant_placeholder
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from webpte.errors import Error


def is_double(node: Node) -> bool:
    dtypes = [getattr(value, "dtype", None) for value in tree_leaves(node.meta.get("val"))]
    return torch.float64 in dtypes or torch.complex128 in dtypes


def fold_doubles(program: ExportedProgram) -> None:
    """Replaces each narrower result of float64 constants by its value, and refuses any float64 that is left.

    The program must be decomposed.
    """
    graph, signature, tensors = program.graph, program.graph_signature, program.state_dict | program.constants
    changing = {*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()}
    placeholders = zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    values = {node: tensors[spec.target] for node, spec in placeholders if spec.target in tensors.keys() - changing}
    weights, constant = [*values], set(values)

    def value(node: Node) -> Any:
        if node not in values:
            values[node] = node.target(*map_arg(node.args, value), **map_arg(node.kwargs, value))  # type: ignore[operator]
        return values[node]

    for node in graph.nodes:
        if node.op == "call_function" and not node.is_impure() and constant.issuperset(node.all_input_nodes):
            constant.add(node)
    for node in sorted(constant):
        if torch.is_tensor(node.meta.get("val")) and not is_double(node) and any(map(is_double, node.all_input_nodes)):
            with graph.inserting_before(next(iter(graph.nodes))), torch.no_grad():
                data = value(node).contiguous().clone()
                folded = create_constant_placeholder(program, graph, f"c_{node.name}", InputKind.CONSTANT_TENSOR, data)
            values[folded] = data
            node.replace_all_uses_with(folded)
    graph.eliminate_dead_code()
    for node in weights:
        if is_double(node) and not node.users:
            delete_constant_placeholder(program, node)
    program.graph_module.recompile()
    if left := next(filter(is_double, graph.nodes), None):
        raise Error(
            f"{left.name} is float64, which WebGPU lacks. Convert the model and its inputs with .float(), "
            "and replace any .double() or dtype=torch.float64 inside it.",
            "unsupported",
        )
