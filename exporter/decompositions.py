"""Ops that neither PyTorch's default decompositions nor the runtime cover, in terms of those that the runtime has."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from webpte.errors import Error
from webpte.exporter.linalg import LINALG
from webpte.exporter.special import SPECIAL

aten = torch.ops.aten


def _bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = torch.nn.functional.linear(y, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result: Tensor = (rows * x.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias


def _grouped_mm(
    rows: Tensor, weights: Tensor, offs: Tensor | None = None, bias: Tensor | None = None, out_dtype: Any = None
) -> Tensor:
    """The experts of a mixture. The runtime reads each row's weights where they lie, and stores no copy."""
    if weights.ndim != 3 or bias is not None or (offs is not None and rows.ndim != 2):
        raise Error("grouped_mm is exported only for groups of rows, each with a matrix and no bias.", "unsupported")
    if offs is not None:
        groups = (torch.arange(rows.shape[0])[:, None] >= offs[:-1]).sum(1)
        return (rows[:, None] @ weights.mT[groups].mT)[:, 0].to(out_dtype or rows.dtype)
    return (rows @ weights).to(out_dtype or rows.dtype)


def _empty(size: list[int], **options: Any) -> Any:
    """ExecuTorch's own form of this op takes no dynamic size."""
    if all(isinstance(each, int) for each in size):
        return NotImplemented
    return torch.zeros(size, dtype=options.get("dtype"))


def _diagonal_scatter(x: Tensor, values: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    steps = torch.arange(values.shape[-1])
    moved = x.movedim((dim1, dim2), (-2, -1))
    indices = [*[None] * (x.ndim - 2), steps + max(-offset, 0), steps + max(offset, 0)]
    result: Tensor = aten.index_put(moved, indices, values.to(x.dtype))
    return result.movedim((-2, -1), (dim1, dim2))


def _triangle_indices(upper: bool, rows: int, columns: int, offset: int = 0, **options: Any) -> Tensor:
    count = int((np.triu if upper else np.tril)(np.ones((rows, columns), bool), offset).sum())
    gaps = torch.arange(columns) - torch.arange(rows)[:, None]
    totals = (gaps >= offset if upper else gaps <= offset).flatten().cumsum(0)
    positions = torch.searchsorted(totals, torch.arange(count), right=True)
    return torch.stack([positions // columns, positions % columns]).to(options.get("dtype") or torch.int64)


def _histc(x: Tensor, bins: int = 100, least: float = 0, most: float = 0) -> Tensor:
    values = x.flatten().float()
    low, high = (values.min(), values.max()) if least == most else (values.new_full((), end) for end in (least, most))
    low, high = low - (low == high).float(), high + (low == high).float()
    inside = (values >= low) & (values <= high)
    places = ((values - low) * bins / (high - low)).where(inside, 0).long().clamp(max=bins - 1)
    return x.new_zeros(bins).index_add(0, places, inside.to(x.dtype))


def _bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    values = torch.ones_like(x, dtype=torch.int64) if weights is None else weights
    length: Any = torch.cat([x.long() + 1, torch.full((1,), minlength)]).max().item()
    return torch.zeros([length], dtype=values.dtype).index_add(0, x.long(), values)


def _kthvalue(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    found = (each.narrow(dim, k - 1, 1) for each in x.sort(dim=dim, stable=True))
    return tuple(each if keepdim else each.squeeze(dim) for each in found)


def _median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    values, positions = _kthvalue(x, (x.shape[dim] + 1) // 2, dim, keepdim)
    has_nan, first_nan = x.isnan().int().max(dim, keepdim)
    values = values.masked_fill(has_nan.bool(), math.nan) if x.is_floating_point() else values
    return values, first_nan.where(has_nan.bool(), positions)


def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """By doubling. One shift for a whole row would lose the early sums, if they are much the smaller."""
    length = x.shape[dim]
    longest = length.node.shape_env.bound_sympy(length.node.expr).upper if isinstance(length, torch.SymInt) else length
    totals, positions = x.movedim(dim, -1).float(), torch.arange(length)
    for power in range(int(longest - 1).bit_length()):
        earlier = totals.index_select(-1, (positions - 2**power).clamp(min=0))
        totals = totals.logaddexp(earlier).where(positions >= 2**power, totals)
    return totals.movedim(-1, dim).to(x.dtype)


def _exponential(x: Tensor, rate: float = 1, **_: Any) -> Tensor:
    """Never zero, because its logarithm is taken for Gumbel noise."""
    return (-(-torch.rand(x.shape)).log1p() / rate).clamp(min=torch.finfo(x.dtype).tiny).to(x.dtype)


def _normal(mean: Tensor | float, std: Tensor | float = 1, **_: Any) -> Tensor:
    return mean + std * torch.randn_like(torch.as_tensor(mean + std))


def _multinomial(weights: Tensor, count: int, replacement: bool = False, **_: Any) -> Tensor:
    weights = weights.float()
    if not replacement:
        return (weights / _exponential(weights)).topk(count).indices
    totals = weights.cumsum(-1)
    # A draw in (0, total] never lands on a weight of zero.
    return torch.searchsorted(totals, (1 - torch.rand(*weights.shape[:-1], count)) * totals[..., -1:])


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **LINALG,
    **SPECIAL,
    aten.bilinear.default: _bilinear,
    aten._grouped_mm.default: _grouped_mm,
    aten.empty.memory_format: _empty,
    aten.diagonal_scatter.default: _diagonal_scatter,
    aten.triu_indices.default: partial(_triangle_indices, True),
    aten.tril_indices.default: partial(_triangle_indices, False),
    aten.bincount.default: _bincount,
    aten.histc.default: _histc,
    aten.kthvalue.default: _kthvalue,
    aten.median.dim: _median,
    aten.median.default: lambda x: _median(x.flatten(), 0)[0],
    aten.logcumsumexp.default: _logcumsumexp,
    aten.__lshift__.Scalar: torch.bitwise_left_shift,
    aten.__lshift__.Tensor: torch.bitwise_left_shift,
    aten.__rshift__.Scalar: torch.bitwise_right_shift,
    aten.__rshift__.Tensor: torch.bitwise_right_shift,
    aten.uniform.default: lambda x, low=0, high=1, **_: low + (high - low) * torch.rand_like(x),
    aten.exponential.default: _exponential,
    aten.normal_functional.default: lambda x, mean=0, std=1, **_: mean + std * torch.randn_like(x),
    aten.normal.Tensor_float: _normal,
    aten.normal.float_Tensor: _normal,
    aten.normal.Tensor_Tensor: _normal,
    aten.normal.float_float: lambda mean, std, size, dtype=None, **_: mean + std * torch.randn(size, dtype=dtype),
    aten.multinomial.default: _multinomial,
}


def extended(table: Any) -> Any:
    table.update(DECOMPOSITIONS)
    # PyTorch traces grouped_mm only in bfloat16. For the other types transformers defines an op, once it is imported.
    if hasattr(torch.ops.transformers, "grouped_mm_fallback"):
        table[torch.ops.transformers.grouped_mm_fallback.default] = _grouped_mm
    return table
