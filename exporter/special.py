"""Elementwise functions that the runtime lacks, in terms of those that it has."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

# Stirling's series is as good as float32 from here on.
_FAR = 6


def _in_float32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @wraps(function)
    def widened(*operands: Any) -> Tensor:
        dtype = torch.result_type(operands[0], operands[-1])
        wide = [x.float() if torch.is_tensor(x) else torch.full((), x, dtype=torch.float32) for x in operands]
        return function(*wide).to(dtype if dtype.is_floating_point else torch.float32)

    return widened


@_in_float32
def hypot(x: Tensor, y: Tensor) -> Tensor:
    """Scaled, so that the squares neither overflow nor vanish."""
    scale = x.abs().maximum(y.abs()).clamp(2.0**-100, 2.0**100)
    return ((x / scale).square() + (y / scale).square()).sqrt() * scale


def _signbit(x: Tensor) -> Tensor:
    return (x < 0) | (1 / x < 0)


@_in_float32
def _copysign(x: Tensor, sign: Tensor) -> Tensor:
    return (-x.abs()).where(_signbit(sign), x.abs())


@_in_float32
def _erfc(x: Tensor) -> Tensor:
    """In the tail, where 1 - erf cancels, by Laplace's continued fraction."""
    fraction = far = x.clamp(min=1.5)
    for term in range(24, 0, -1):
        fraction = far + (term / 2) / fraction
    return ((-far * far).exp() / (fraction * math.sqrt(math.pi))).where(x > 1.5, 1 - x.erf())


def _reflected(x: Tensor) -> tuple[Tensor, Tensor]:
    return x.where(x > 0, 1 - x), math.pi * (x - x.round())


@_in_float32
def _lgamma(x: Tensor) -> Tensor:
    """By Stirling's series, after a shift away from zero and, for a negative argument, a reflection."""
    positive, angle = _reflected(x)
    is_near = positive < _FAR
    far = (positive + _FAR).where(is_near, positive)
    steps = (positive.clamp(max=_FAR)[..., None] + torch.arange(_FAR)).prod(-1).log()
    series = (1 / 12 - (1 / 360 - 1 / 1260 / (far * far)) / (far * far)) / far
    result = (far - 0.5) * (far.log() - 1) + (math.log(2 * math.pi) - 1) / 2 + series - steps.where(is_near, 0)
    return result.where(x > 0, (math.pi / angle.sin().abs()).log() - result).masked_fill(x.isinf(), math.inf)


@_in_float32
def _digamma(x: Tensor) -> Tensor:
    """The derivative of the above."""
    positive, angle = _reflected(x)
    far = positive + _FAR
    series = (1 / 12 - (1 / 120 - 1 / 252 / (far * far)) / (far * far)) / (far * far)
    result = far.log() - 0.5 / far - series - (1 / (positive[..., None] + torch.arange(_FAR))).sum(-1)
    return result.where(x > 0, result - math.pi / angle.tan()).masked_fill((x < 0) & (angle == 0), math.nan)


def _skipping_nan(pick: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, y: pick(y.where(x.isnan(), x), x.where(y.isnan(), y))


SPECIAL: dict[Any, Callable[..., Any]] = {
    aten.exp2.default: lambda x: 2.0**x,
    aten.hypot.default: hypot,
    aten.signbit.default: _signbit,
    aten.copysign.Tensor: _copysign,
    aten.copysign.Scalar: _copysign,
    aten.fmax.default: _skipping_nan(torch.maximum),
    aten.fmin.default: _skipping_nan(torch.minimum),
    aten.erfc.default: _erfc,
    aten.lgamma.default: _lgamma,
    aten.digamma.default: _digamma,
}
