"""Weight-only quantization of traced programs. Activations stay floats."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import executorch.exir.passes._quant_patterns_and_replacements  # noqa: F401  (defines the ops that unpack)
import torch
from executorch.backends.transforms.utils import create_constant_placeholder, delete_constant_placeholder
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node, map_arg
from torchao.quantization.quant_primitives import MappingType, choose_qparams_affine, quantize_affine

from webpte.errors import Error

aten, unpacking = torch.ops.aten, torch.ops.quantized_decomposed

GROUP = 32
# Small models lose most from 4 bits, and much of it in their tables, which cost little to keep at 8.
LARGEST_INT8_TABLE = 1 << 26
_REFITS = 3
_ELEMENTS_IN_CACHE = 1 << 17

# What a weight is to each op that takes one at this position. "columns" is a matrix that is stored as [K, N].
_ROLES: dict[tuple[Any, int], str] = {
    (aten.linear, 1): "rows",
    (aten.addmm, 2): "columns",
    (aten.mm, 1): "columns",
    (aten.matmul, 1): "columns",
    (aten.embedding, 0): "table",
    (aten.conv1d, 1): "filters",
    (aten.conv2d, 1): "filters",
    (aten.conv3d, 1): "filters",
}

Packed = tuple[torch.Tensor, torch.Tensor]  # integers and scales


def quantize_weights(programs: Iterable[ExportedProgram], scheme: str) -> None:
    """Replace each weight by packed integers and a call that unpacks them. The programs go on sharing weights."""
    uses: dict[Any, list[tuple[ExportedProgram, Node, str]]] = defaultdict(list)
    for program in programs:
        program.graph.eliminate_dead_code()
        names = program.graph_signature.inputs_to_parameters
        for node in program.graph.find_nodes(op="placeholder"):
            if node.name in names and node.users:
                weight = program.state_dict[names[node.name]]
                uses[weight.data_ptr(), weight.shape, weight.stride()].append((program, node, names[node.name]))

    changed = set()
    for same in uses.values():
        program, _, name = same[0]
        weight = program.state_dict[name].detach()
        roles = {role for _, node, _ in same for role in _roles_of(node)}
        transposed = roles == {"columns"}
        if not roles or not weight.is_floating_point() or weight.ndim < 2 or (weight.ndim > 2 and roles != {"filters"}):
            continue
        rows = weight.T if transposed else weight.flatten(1)
        if rows.shape[1] < GROUP or not len(rows):
            continue
        if not rows.isfinite().all():
            raise Error(f"{name} holds inf or NaN, so it cannot be quantized.", "export")
        delicate = "filters" in roles or ("table" in roles and rows.numel() <= LARGEST_INT8_TABLE)
        narrow = scheme == "int4" and not delicate and rows.shape[1] % GROUP == 0
        packed = _pack_int4(rows) if narrow else _pack_int8(rows)
        for program, node, _ in same:
            _substitute(program, node, packed, transposed)
            changed.add(program.graph_module)
    if not changed:
        raise Error(
            f"There is nothing to quantize: no linear, embedding or convolution has rows of {GROUP} or more weights.",
            "export",
        )
    for module in changed:
        module.recompile()


def _roles_of(weight: Node) -> set[str]:
    places = [(getattr(user.target, "overloadpacket", None), user.args) for user in weight.users]
    return {_ROLES[op, i] for op, args in places for i, arg in enumerate(args) if arg is weight and (op, i) in _ROLES}


def _pack_int8(rows: torch.Tensor) -> Packed:
    """A byte for each weight, and a scale for each row."""
    block, smallest = (1, rows.shape[1]), torch.finfo(torch.float32).tiny
    rows = rows.float().contiguous()
    scales, zeros = choose_qparams_affine(rows, MappingType.SYMMETRIC, block, torch.int8, -127, 127, smallest)
    return quantize_affine(rows, block, scales, zeros, torch.int8, -127, 127), scales


def _pack_int4(rows: torch.Tensor) -> Packed:
    """Two weights to a byte, the first in the high half, and a scale for each group."""
    pieces = rows.reshape(-1, GROUP).split(_ELEMENTS_IN_CACHE // GROUP)
    scales = torch.cat([_fit_scales(groups.float()) for groups in pieces])
    # With 8 significant bits in a scale, every weight is exact in float16, whatever a runtime unpacks it in.
    scales = scales.bfloat16().float()
    if 2**-14 <= scales.abs().max() <= 2**12:
        scales = scales.half()
    parts = zip(pieces, scales.float().split(len(pieces[0])), strict=True)
    nibbles = torch.cat([_round(groups.float(), part) for groups, part in parts]).add_(8).view(torch.uint8)
    return (nibbles[:, ::2] * 16 + nibbles[:, 1::2]).view(len(rows), -1), scales.view(len(rows), -1)


def _round(groups: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    divisors = scales.where(scales.abs() >= torch.finfo(torch.float32).tiny, 1.0)
    zeros = torch.zeros_like(scales)
    return quantize_affine(groups, (1, GROUP), divisors, zeros, torch.int8, -8, 7)  # type: ignore[no-any-return]


def _fit_scales(groups: torch.Tensor) -> torch.Tensor:
    """A scale's sign puts the group's largest weight at -8, so no level is wasted. Least squares then refine it."""
    low, high = groups.amin(1), groups.amax(1)
    scales = torch.where(high > -low, high, low) / -8
    for _ in range(_REFITS):
        levels = _round(groups, scales).float()
        scales = (groups * levels).sum(1) / levels.square().sum(1).clamp(min=1)
    return scales


def _substitute(program: ExportedProgram, weight: Node, packed: Packed, transposed: bool) -> None:
    graph, original = program.graph, weight.meta["val"]
    with graph.inserting_before(weight):
        integers, scales = (
            create_constant_placeholder(program, graph, f"{weight.name}_{part}", InputKind.PARAMETER, data)
            for part, data in zip(("integers", "scales"), packed, strict=True)
        )

    def call(op: Any, *args: Any, **kwargs: Any) -> Node:
        node: Node = graph.call_function(op, args, kwargs)
        with original.fake_mode:
            node.meta["val"] = op(*map_arg(args, lambda arg: arg.meta["val"]), **kwargs)
        return node

    # ExecuTorch's one op for packed nibbles is a look-up, so a whole weight is the look-up of all its rows.
    is_int4 = packed[0].dtype == torch.uint8
    op, low, high = (unpacking.embedding_4bit, -8, 7) if is_int4 else (unpacking.embedding_byte, -128, 127)
    with graph.inserting_before(min(weight.users)):
        all_rows = call(aten.arange.start_step, 0, len(packed[0]))
        unpacked = call(op.dtype, integers, scales, None, low, high, all_rows, dtype=original.dtype)
        if transposed:
            unpacked = call(aten.permute.default, unpacked, [1, 0])
        elif original.ndim > 2:
            unpacked = call(aten.view.default, unpacked, list(original.shape))
    weight.replace_all_uses_with(unpacked)
    delete_constant_placeholder(program, weight)
