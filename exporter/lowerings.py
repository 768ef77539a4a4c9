"""The table of ways from an ExportedProgram to the bytes of a .pte file."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from executorch.exir.program import _program
from executorch.exir.schema import ExtraTensorInfo
from executorch.exir.tensor import TensorSpec
from executorch.exir.tracer import _default_decomposition_table as stock_decompositions
from torch.export import ExportedProgram
from torch.utils._pytree import TreeSpec, tree_structure, treespec_dumps

from webpte.errors import Error
from webpte.exporter import vulkan
from webpte.exporter.assumptions import staying_dynamic
from webpte.exporter.data_sizes import nominal_sizes
from webpte.exporter.decompositions import extended
from webpte.exporter.program import Program
from webpte.exporter.sizes import record_sizes
from webpte.exporter.trace import explained


def serialize(manager: Any) -> Program:
    """The files of an ExecutorchProgramManager, the result of `to_executorch()`."""
    return Program(manager.buffer, {f"{name}.ptd": bytes(data) for name, data in manager._tensor_data.items()})


class NameInputs(MemoryPlanningPass):  # type: ignore[misc]
    """Records the names of the input tensors. Memory planning is the only step that sees their final specs."""

    def run(self, graph_module: Any, graph_signature: Any = None) -> Any:
        for node in graph_module.graph.find_nodes(op="placeholder"):
            if node.name in graph_signature.user_inputs and isinstance(spec := node.meta.get("spec"), TensorSpec):
                spec.extra_tensor_info = ExtraTensorInfo(fully_qualified_name=node.name)
        return super().run(graph_module, graph_signature)


def _with_reshapes(program: ExportedProgram) -> ExportedProgram:
    """Decomposed attention has other strides than PyTorch's own, so a view of its result may need a copy."""
    aten, graph = torch.ops.aten, program.graph
    for node in graph.find_nodes(op="call_function", target=aten.view.default):
        node.target = aten.reshape.default
    # A delegate decomposes attention after the reshapes are settled, so its strides must not matter by then.
    for node in graph.find_nodes(op="call_function", target=aten.scaled_dot_product_attention.default):
        readers = list(node.users)
        with graph.inserting_after(node):
            copy = graph.call_function(aten.clone.default, (node,), {"memory_format": torch.contiguous_format})
        copy.meta = dict(node.meta)
        for reader in readers:
            reader.replace_input_with(node, copy)
    program.graph_module.recompile()
    return program


# ExecuTorch takes no table of ours, and decomposing beforehand would trace every model once more.
with_decompositions = patch.object(_program, "_default_decomposition_table", lambda: extended(stock_decompositions()))


@with_decompositions
@nominal_sizes()
@torch.no_grad()  # or else neither a buffer nor a complex tensor can take values that were computed from weights
def _with_initial_state(program: ExportedProgram, partitioners: list[Any]) -> Program:
    # The dtype check of the edge dialect describes ExecuTorch's CPU kernels, not this runtime.
    config = EdgeCompileConfig(_check_ir_validity=False)
    lower_to_edge = partial(to_edge_transform_and_lower, partitioner=partitioners) if partitioners else to_edge
    try:
        edge = lower_to_edge(program, compile_config=config)  # `to_edge` decomposes once rather than twice
    except ValueError as error:
        if "Cannot view a tensor" not in str(error):
            raise
        edge = lower_to_edge(_with_reshapes(program), compile_config=config)
    record_sizes(edge)
    # ExecuTorch discards the first value of a mutable buffer unless told otherwise. Zeros need no saving.
    exported = edge.exported_program()
    signature = exported.graph_signature
    tensors = exported.state_dict | exported.constants
    if changed := next(iter(signature.parameters_to_mutate.values()), None):
        cure = "If that is a first call's set-up, call the model once before the export. Otherwise make it a buffer."
        raise Error(f"The model changes its parameter {changed} as it runs, which a file cannot. {cure}", "export")
    mutated = set(signature.buffers_to_mutate.values())
    names = [name for name, key in signature.inputs_to_buffers.items() if key in mutated and tensors[key].any()]
    passes = [InitializedMutableBufferPass(names)] if names else []
    call = exported.module_call_graph[0].signature
    call.in_spec, call.out_spec = _nameable(call.in_spec), _nameable(call.out_spec)
    return serialize(edge.to_executorch(ExecutorchBackendConfig(passes=passes, memory_planning_pass=NameInputs())))


def _nameable(structure: TreeSpec) -> TreeSpec:
    """A file records how values nest, but has no name for such containers as the result of `x.max(1)`."""
    try:
        treespec_dumps(structure)
    except NotImplementedError:
        return tree_structure((0,) * structure.num_leaves)
    return structure


def _portable(program: ExportedProgram) -> Program:
    with staying_dynamic(program):
        return _with_initial_state(program, [])


def _vulkan(program: ExportedProgram) -> Program:
    with staying_dynamic(program), vulkan.repaired_partitioner() as partitioner:
        return _with_initial_state(program, [partitioner])


def stock(program: ExportedProgram, *partitioners: Any) -> Program:
    """What ExecuTorch writes when nothing is adjusted, faults included."""
    return serialize(to_edge_transform_and_lower(program, partitioner=list(partitioners)).to_executorch())


def _stock_xnnpack(program: ExportedProgram) -> Program:
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner  # slow to import

    return stock(program, XnnpackPartitioner())


LOWERINGS: dict[str, Callable[[ExportedProgram], Program]] = {
    "portable": _portable,
    "vulkan": _vulkan,
    # For tests and benchmarks: the files that other people's exports give.
    "stock-portable": stock,
    "stock-vulkan": lambda program: stock(program, vulkan.VulkanPartitioner()),
    "stock-xnnpack": _stock_xnnpack,
}


def lower(program: ExportedProgram, lowering: str) -> Program:
    if lowering not in LOWERINGS:
        raise Error(f'Unknown lowering {lowering!r}: choose "portable" or "vulkan".')
    with explained(f"ExecuTorch cannot lower the model with lowering={lowering!r}"):
        return LOWERINGS[lowering](program)
