"""Inverses, solutions and determinants of small matrices, by an elimination that is unrolled into the graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from webpte.errors import Error

aten = torch.ops.aten

LARGEST = 32


class _Elimination(NamedTuple):
    solution: Tensor
    factors: Tensor  # of the determinant


def _eliminate(matrix: Tensor, right: Tensor) -> _Elimination:
    """Gauss-Jordan with partial pivoting, on `[matrix | right]`."""
    size = matrix.shape[-1]
    if not isinstance(size, int) or not 0 < size <= LARGEST:
        raise Error(f"A matrix to invert or solve with needs a fixed size of 1 to {LARGEST}, not {size}.", "export")
    batch = torch.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])
    rows = torch.cat([each.expand(*batch, *each.shape[-2:]) for each in (matrix, right)], -1)
    numbers, factors = torch.arange(size)[:, None], []
    for step in range(size):
        chosen = rows[..., :1].abs().where(numbers >= step, -1).argmax(-2, keepdim=True)
        best = rows.gather(-2, chosen.expand(*batch, 1, rows.shape[-1]))
        rows = rows[..., step : step + 1, :].where(numbers == chosen, rows)
        pivot = best[..., :1]
        factors.append(pivot.where(chosen == step, -pivot))
        scaled = best[..., 1:] / pivot
        # A singular matrix has no solution, but its determinant is a plain zero.
        rows = scaled.where(numbers == step, rows[..., 1:] - rows[..., :1] * scaled.where(pivot != 0, 0))
    return _Elimination(rows, torch.cat(factors, -1).squeeze(-2))


def _solve(matrix: Tensor, right: Tensor, *, left: bool = True) -> Tensor:
    if not left:
        return _eliminate(matrix.mT, right.mT).solution.mT
    if right.ndim == 1 or right.shape == matrix.shape[:-1]:
        return _eliminate(matrix, right[..., None]).solution[..., 0]
    return _eliminate(matrix, right).solution


def _identity(matrix: Tensor) -> Tensor:
    return torch.eye(matrix.shape[-1], dtype=matrix.dtype)


def _factors(matrix: Tensor) -> Tensor:
    return _eliminate(matrix, matrix[..., :1]).factors


def _slogdet(matrix: Tensor) -> tuple[Tensor, Tensor]:
    factors = _factors(matrix)
    return factors.sign().prod(-1), factors.abs().log().sum(-1)


def _logdet(matrix: Tensor) -> Tensor:
    sign, size = _slogdet(matrix)
    return size.where(sign >= 0, torch.nan)


def _inverse(matrix: Tensor) -> Tensor:
    return _eliminate(matrix, _identity(matrix)).solution


LINALG: dict[Any, Callable[..., Any]] = {
    aten.linalg_inv.default: _inverse,
    aten.inverse.default: _inverse,
    aten.linalg_solve.default: _solve,
    aten.linalg_det.default: lambda matrix: _factors(matrix).prod(-1),
    aten.det.default: lambda matrix: _factors(matrix).prod(-1),
    aten.linalg_slogdet.default: _slogdet,
    aten.slogdet.default: _slogdet,
    aten.logdet.default: _logdet,
}
