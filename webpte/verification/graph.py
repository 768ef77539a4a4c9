"""An exported model as core ATen ops, which can be run with any op's result replaced by the browser's."""

import operator
import os
import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Interpreter, Node
from torch.utils._pytree import tree_map_only

from webpte.exporter.assumptions import TORCH_FOLDER
from webpte.exporter.golden import as_pairs, coarsest_dtype, running, widen
from webpte.exporter.trace import decomposed
from webpte.report.results import Operation

Values = dict[Node, Any]

# Ops that only move or convert elements. Exporters add and remove them freely.
_MOVES = {"getitem", "view", "_unsafe_view", "permute", "expand", "squeeze", "unsqueeze", "clone", "alias", "_to_copy"}
_MOVES |= {"view_as_real", "view_as_complex"}
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?: {4}(.*))?')


def op_name(node: Node) -> str:
    """As the runtime spells it, less any namespace."""
    return getattr(getattr(node.target, "overloadpacket", node.target), "__name__", "")


def is_move(node: Node) -> bool:
    return op_name(node) in _MOVES


def operation(node: Node) -> Operation:
    while node.target is operator.getitem:
        node = node.all_input_nodes[0]
    called = node.meta.get("torch_fn", ("", ""))[1].removesuffix(".default").rpartition(".")[2]
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    frames = _FRAME.findall((node.meta.get("stack_trace") or "") + "\n")
    own = [frame for frame in frames if not frame[0].startswith((TORCH_FOLDER, "<eval_with_key>"))]
    source = ""
    for file, line, code in own[-1:]:
        source = f"{file.removeprefix(os.getcwd() + os.sep)}:{line}: {code.strip()}"
    return Operation(called or op_name(node), modules[-1] if modules else "", source)


def upstream(node: Node, stored: Container[Node]) -> tuple[list[Node], list[Node]]:
    """The ops that compute `node` from stored results and placeholders, and those, each in the graph's order."""
    ops, sources, pending = {node}, set(), [node]
    while pending:
        for source in pending.pop().all_input_nodes:
            if isinstance(source.meta.get("val"), torch.SymInt) or source in ops:
                continue
            if source in stored or source.op != "call_function":
                sources.add(source)
            else:
                ops.add(source)
                pending.append(source)
    return sorted(ops), sorted(sources)


class Graph:
    def __init__(self, program: ExportedProgram) -> None:
        self.program = core = decomposed(program)
        self._module, self._signature = core.graph_module, core.graph_signature
        self.nodes: list[Node] = list(core.graph.nodes)
        self.dtype = coarsest_dtype(node.meta.get("val") for node in self.nodes)
        self.is_stateful = bool(self._signature.buffers_to_mutate)
        tensors = core.state_dict | core.constants
        placeholders = list(zip(core.graph.find_nodes(op="placeholder"), self._signature.input_specs, strict=True))
        self.inputs = [node for node, spec in placeholders if spec.kind.name == "USER_INPUT"]
        self._by_target = {spec.target: node for node, spec in placeholders if spec.target}
        self.weights: Values = {node: tensors[target] for target, node in self._by_target.items()}

    def bind(self, inputs: Sequence[Any]) -> Values:
        """The placeholders' values for one run."""
        given = zip(self.inputs, inputs, strict=True)
        return self.weights | {node: as_result(value, node) for node, value in given}

    def evaluate(self, start: Values, replaced: Mapping[Node, Any], *, wide: bool) -> Values:
        """What each op gives, in float64 if `wide`, where the ops that read a `replaced` node get that instead."""
        values: Values = {}

        def convert(value: Any) -> Any:
            return tree_map_only(torch.Tensor, widen, value) if wide else value

        class Recorder(Interpreter):
            def run_node(self, node: Node) -> Any:
                values[node] = convert(start[node]) if node in start else super().run_node(node)
                return convert(replaced[node]) if node in replaced else values[node]

            def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
                # Views and some kernels demand the strides that they were traced with, or else the plain ones.
                return target(*tree_map_only(torch.Tensor, torch.Tensor.contiguous, args), **kwargs)

        with running(wide=wide):
            Recorder(self._module).run()
        return values

    def outputs(self, values: Values) -> list[Any]:
        """Those that a .pte returns."""
        results = zip(self._signature.output_specs, values[self.nodes[-1]], strict=True)
        given = [value for spec, value in results if spec.kind.name in ("USER_INPUT_MUTATION", "USER_OUTPUT")]
        return [as_pairs(value) if torch.is_tensor(value) else value for value in given]

    def advance(self, values: Values) -> None:
        """Keep the state that a run has left, for the next."""
        for spec, value in zip(self._signature.output_specs, values[self.nodes[-1]], strict=True):
            if spec.kind.name == "BUFFER_MUTATION":
                self.weights[self._by_target[spec.target]] = value

    def extract(self, node: Node, stored: Mapping[Node, Any], values: Values) -> tuple[GraphModule, tuple[Any, ...]]:
        """A module that computes `node` alone, and its inputs."""
        ops, sources = upstream(node, stored)
        graph = torch.fx.Graph()
        attributes: dict[str, Any] = {}
        variable = [source for source in sources if source in stored or source in self.inputs]
        variable = [source for source in variable if torch.is_tensor(values[source])]
        copies = {source: graph.placeholder(source.name) for source in variable}
        for source in sources:
            if source in self.weights:
                attributes[source.name] = torch.nn.Parameter(values[source], requires_grad=False)
            elif source.op == "get_attr":  # a branch, or the body of a loop
                attributes[source.name] = values[source]
        copies |= {source: graph.get_attr(source.name) for source in sources if source.name in attributes}
        for op in ops:
            copies[op] = graph.node_copy(op, lambda source: copies[source] if source in copies else values[source])
            copies[op].meta = {}
        graph.output(copies[node])
        return GraphModule(attributes, graph), tuple(stored.get(source, values[source]) for source in variable)


def as_result(value: Any, node: Node) -> Any:
    """An array as a tensor of the dtype that `node` has."""
    if not isinstance(value, np.ndarray):
        return value
    dtype = node.meta["val"].dtype
    return torch.view_as_complex(torch.tensor(value)) if dtype.is_complex else torch.tensor(value).to(dtype)
