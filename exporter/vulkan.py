"""ExecuTorch's Vulkan lowering, steered around the cases in which it silently writes a wrong file."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from webpte.errors import Error
from webpte.exporter.assumptions import is_bounded
from webpte.exporter.modules import compact

# Importing the backend turns the root logger up to INFO, for the user's whole program.
_log_level = logging.root.level
from executorch.backends.vulkan import vulkan_preprocess  # noqa: E402
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner  # noqa: E402
from executorch.backends.vulkan.patterns import fusable_patterns  # noqa: E402
from executorch.backends.vulkan.serialization.vulkan_graph_schema import VkStorageType  # noqa: E402
from executorch.backends.vulkan.utils import is_param_node  # noqa: E402
from executorch.exir.backend.partitioner import Partitioner  # noqa: E402
from executorch.exir.dialects._ops import ops  # noqa: E402

logging.root.setLevel(_log_level)

__all__ = ["VulkanPartitioner", "repaired_partitioner"]

# Each lowering would export the same pattern graphs again, which takes seconds. The files come out identical.
for _pattern in fusable_patterns.values():
    if _pattern.get_graphs_fn:
        _pattern.get_graphs_fn = functools.cache(_pattern.get_graphs_fn)

_UNDELEGATED = "webpte.undelegated"
_INT32 = torch.iinfo(torch.int32)


@contextmanager
def repaired_partitioner() -> Iterator[Any]:
    with patch.multiple(vulkan_preprocess, VkGraphBuilder=_GraphBuilder, FuseViewCopyTransform=_ViewFuser):
        yield _Partitioner()


class _Partitioner(Partitioner):  # type: ignore[misc]
    """The stock partitioner, less the nodes that its backend mistranslates."""

    def __init__(self) -> None:
        super().__init__()
        # Comparing a dynamic size with the texture limits lowers its maximum to them. Buffers have no such limits.
        options = {"texture_limits": (_INT32.max,) * 3, "storage_type_override": VkStorageType.BUFFER}
        self._stock = VulkanPartitioner(options, nn_module_blocklist=[_UNDELEGATED])
        self._has_partitioned = False

    def ops_to_not_decompose(self, program: ExportedProgram) -> Any:
        # ExecuTorch asks again at the end, and fails on any that was not delegated. The top level can run those.
        return self._stock.ops_to_not_decompose(program)[0], lambda _: not self._has_partitioned

    def partition(self, program: ExportedProgram) -> Any:
        for node in program.graph.nodes:
            if _touches_state(node, program) or _is_mistaken_for_linear(node) or _has_unknown_values(node):
                # The block list of modules is the partitioner's only switch for a single node.
                stack = node.meta.get("nn_module_stack") or {}
                node.meta["nn_module_stack"] = {**stack, _UNDELEGATED: (_UNDELEGATED, _UNDELEGATED)}
        result = self._stock.partition(program)
        self._has_partitioned = True
        for tag in list(result.partition_tags):
            nodes = [node for node in program.graph.nodes if node.meta.get("delegation_tag") == tag]
            if _reads_only_literals(nodes) or _gives_only_numbers(nodes):
                del result.partition_tags[tag]
                for node in nodes:
                    del node.meta["delegation_tag"]
        return result


def _reads_only_literals(nodes: list[Node]) -> bool:
    """The backend crashes on such a blob: the cast of the 1 in an undelegated `x + 1`, for example."""
    values = [
        source.meta.get("val")
        for node in nodes
        for source in node.all_input_nodes
        if source.op == "placeholder" or source not in nodes
    ]
    return all(getattr(value, "constant", None) is not None for value in values if isinstance(value, torch.Tensor))


def _gives_only_numbers(nodes: list[Node]) -> bool:
    """The backend crashes on these too: a blob that only reads a size, or computes with one."""
    results = [node.meta.get("val") for node in nodes if any(user not in nodes for user in node.users)]
    return not any(isinstance(value, torch.Tensor) for value in tree_leaves(results))


def _touches_state(node: Node, program: ExportedProgram) -> bool:
    """A blob doesn't record which buffer it updates, so buffers that change must stay outside."""
    signature = program.graph_signature
    mutated = signature.buffers_to_mutate.values()
    return any(signature.inputs_to_buffers.get(source.name) in mutated for source in node.all_input_nodes)


def _has_unknown_values(node: Node) -> bool:
    """The backend crashes on a float or a bool computed from sizes, a `map`'s length, and a size with no bound."""
    values = tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])
    sizes = [size for value in values for size in getattr(value, "shape", ()) if isinstance(size, torch.SymInt)]
    is_odd = any(isinstance(value, torch.SymFloat | torch.SymBool | int) for value in values)
    return is_odd or not all(map(is_bounded, sizes))


def _is_mistaken_for_linear(node: Node) -> bool:
    """The backend rewrites a product with any permuted matrix as `linear`, dropping alpha, beta and the order."""
    if node.target == ops.edge.aten.addmm.default:
        return any(node.kwargs.get(factor, 1) != 1 for factor in ("alpha", "beta"))
    return node.target == ops.edge.aten.permute_copy.default and node.args[1] in ([0, 1], [0, -1], [-2, 1], [-2, -1])


class _ViewFuser(vulkan_preprocess.FuseViewCopyTransform):  # type: ignore[misc]
    """The first view of a chain is given the last one's sizes, so they must have been computed by then."""

    def _find_view_copy_chain(self, start: Node, *others: Any) -> list[Node]:
        views: list[Node] = super()._find_view_copy_chain(start, *others)
        is_early = all(size < start for view in views[-1:] for size in view.all_input_nodes[1:])
        return views if is_early else []


class _GraphBuilder(vulkan_preprocess.VkGraphBuilder):  # type: ignore[misc]
    """Writes blobs whose inputs, outputs and constants are those of the graph."""

    def get_param_tensor(self, node: Node) -> torch.Tensor:
        tensor: torch.Tensor = super().get_param_tensor(node)
        if tensor.dtype == torch.int64 and (tensor != tensor.int()).any():
            raise Error(f'{node.name} holds integers beyond 32 bits, which lowering="vulkan" would wrap.', "export")
        return compact(tensor)

    def get_or_create_scalar_value(self, scalar: float) -> Any:
        self.const_scalar_to_value_ids.clear()  # its keys confuse 2 with 2.0, and 0.0 with -0.0
        return super().get_or_create_scalar_value(scalar)

    def process_placeholder_node(self, node: Node) -> None:
        if node.users or is_param_node(self.program, node):
            super().process_placeholder_node(node)
        else:  # the caller still passes an input that the clean-up passes left unused
            self.input_ids.append(self.create_node_value(node))

    def process_output_node(self, node: Any) -> None:
        # One id for each slot, even where two slots hold the same value.
        self.output_ids += [self.node_to_value_ids[output] for output in node.args[0]]
