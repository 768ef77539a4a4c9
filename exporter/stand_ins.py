"""Stand-ins, while a model is traced, for the functions of PyTorch's that would fix a dynamic size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from webpte.exporter.recurrences import CELLS, is_worth_a_loop, looped


def _linspace(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    positions = torch.arange(steps)
    share = positions / (positions + positions.flip(0)).clamp(min=1)
    return (start * (1 - share) + end * share).to(dtype or torch.float32)  # type: ignore[no-any-return]


def _affine_grid(theta: Tensor, size: list[int], align_corners: bool | None = None) -> Tensor:
    def centres(count: int) -> Tensor:
        return _linspace(-1, 1, count) if align_corners else (2 * torch.arange(count) + 1) / count - 1

    axes = torch.meshgrid(*map(centres, size[2:]), indexing="ij")
    points = torch.stack([*axes[::-1], torch.ones_like(axes[0])], -1).to(theta.dtype)
    return torch.einsum("...j,bij->b...i", points, theta)


def _max_pool1d(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return functional.max_pool1d_with_indices(x, *args, **kwargs)[0]


_STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.linspace: _linspace,
    torch.cdist: lambda x1, x2, p=2.0, compute_mode=None: torch.cdist(x1, x2, p, "donot_use_mm_for_euclid_dist"),
    functional.affine_grid: _affine_grid,
    functional.max_pool1d: _max_pool1d,
}


def _is_dynamic(value: Any) -> bool:
    return any(isinstance(size, torch.SymInt) for size in (value.shape if torch.is_tensor(value) else [value]))


class StandIns(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _STAND_INS and any(map(_is_dynamic, tree_leaves((args, kwargs)))):
            func = _STAND_INS[func]
        elif func in CELLS and not kwargs and is_worth_a_loop(*args):
            func = partial(looped, CELLS[func])
        return func(*args, **(kwargs or {}))
