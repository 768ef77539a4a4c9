"""One output of the browser against its float64 golden."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from webpte.tensors import Array

# For each float dtype: the bits after the point, the least normal exponent and the largest finite value.
_FLOATS = {
    "float32": (23, -126, float(np.finfo(np.float32).max)),
    "float16": (10, -14, 65504.0),
    "bfloat16": (7, -126, 3.3895313892515355e38),
}
# The upper ends of a histogram's bins, in ULP. One more bin holds the rest.
ULP_BINS = (0.5, *(4.0**power for power in range(9)))
_WORST_ELEMENTS = 5
# Stands for an infinite error, because JSON has no infinity.
UNBOUNDED = sys.float_info.max


@dataclass(frozen=True)
class Tolerance:
    """Each element must be within `atol + rtol * |golden|`, and the whole within `l2` of relative L2 error.

    None is no limit. Integers and booleans must always be equal.
    """

    atol: float | None = 0.0
    rtol: float = 0.0
    l2: float | None = None


EXACT = Tolerance()


@dataclass(frozen=True)
class Element:
    """Values are text, because JSON has no infinity or NaN."""

    index: tuple[int, ...]
    actual: str
    expected: str


@dataclass(frozen=True)
class Comparison:
    """`problem` says why the output fails, if it does. A stray NaN or inf counts only towards `l2`."""

    dtype: str | None
    shape: tuple[int, ...]
    problem: str | None = None
    absolute: float = 0.0
    relative: float = 0.0
    ulp: float = 0.0
    l2: float = 0.0
    histogram: list[int] = field(default_factory=list)  # of the errors in ULP
    worst: list[Element] = field(default_factory=list)  # wrong elements first, and then by absolute error
    pytorch_l2: float | None = None  # PyTorch's own error at the same precision


def compare(actual: Any, golden: Any, dtype: str | None, tolerance: Tolerance) -> Comparison:
    """`dtype` is torch's name for the dtype that the output must have, or None if it is no tensor."""
    shape = np.shape(golden)
    if dtype is None:
        same = type(actual) is type(golden) and (actual == golden or str(actual) == str(golden))
        if same or not isinstance(golden, float) or not isinstance(actual, float):
            return Comparison(None, shape, None if same else f"got {actual!r}, expected {golden!r}")
        return _compare_floats(np.asarray(actual), np.asarray(golden), "float32", tolerance)
    if not isinstance(actual, np.ndarray):
        return Comparison(dtype, shape, f"got {actual!r}, expected a tensor")
    if actual.shape != shape:
        return Comparison(dtype, shape, f"shape is {actual.shape}, expected {shape}")
    if actual.dtype.name != ("float32" if dtype == "bfloat16" else dtype):  # NumPy has no bfloat16
        return Comparison(dtype, shape, f"dtype is {actual.dtype.name}, expected {dtype}")
    if dtype in _FLOATS:
        return _compare_floats(actual.astype(np.float64), golden, dtype, tolerance)
    error = np.abs(actual.astype(np.float64) - golden)
    worst = _worst(actual != golden, error, actual, golden)
    return Comparison(dtype, shape, _mismatch(actual != golden, worst, actual), _largest(error), worst=worst)


@np.errstate(all="ignore")
def _compare_floats(actual: Array, golden: Array, dtype: str, tolerance: Tolerance) -> Comparison:
    bits, least_exponent, largest = _FLOATS[dtype]
    exponent = np.where(golden == 0, least_exponent, np.frexp(golden)[1] - 1)
    ulp = np.ldexp(1.0, np.maximum(exponent, least_exponent) - bits)
    # The nearest value that the dtype holds is as right as an answer can be, even where that is infinite.
    nearest = np.rint(golden / ulp) * ulp
    nearest = np.where(np.abs(nearest) > largest, nearest * np.inf, nearest)
    finite = np.isfinite(actual) & np.isfinite(nearest)
    error = np.where(finite, np.abs(actual - golden), 0.0)
    size = np.where(finite, np.abs(golden), 0.0)
    limit = np.inf if tolerance.atol is None else tolerance.atol + tolerance.rtol * size
    right = (actual == nearest) | (np.isnan(actual) & np.isnan(golden)) | (finite & (error <= limit))
    l2 = float(np.linalg.norm(error) / (np.linalg.norm(size) or 1.0)) if (finite | right).all() else UNBOUNDED
    worst = _worst(~right, np.where(finite | right, error, np.inf), actual, golden)
    problem = _mismatch(~right, worst, actual)
    if problem is None and tolerance.l2 is not None and l2 > tolerance.l2:
        problem = f"relative L2 error is {l2:.3g}, over the limit of {tolerance.l2:g}"
    relative = np.where(size > 0, error / size, 0.0)
    in_ulp = np.where(finite, error / ulp, np.where(right, 0.0, np.inf))
    histogram = np.bincount(np.searchsorted(ULP_BINS, in_ulp.ravel()), minlength=len(ULP_BINS) + 1).tolist()
    largest_errors = _largest(error), _largest(relative), _largest(in_ulp[finite])
    return Comparison(dtype, golden.shape, problem, *largest_errors, _largest(l2), histogram, worst)


def _largest(errors: Array | float) -> float:
    return float(np.fmin(np.max(errors, initial=0.0), UNBOUNDED))


def format_error(error: float) -> str:
    return "inf" if error == UNBOUNDED else f"{error:.2g}"


def _worst(wrong: Array, error: Array, actual: Array, golden: Array) -> list[Element]:
    candidates = np.flatnonzero(wrong if wrong.any() else error)
    errors = error.ravel()[candidates]
    count = min(_WORST_ELEMENTS, len(candidates))
    top = np.argpartition(-errors, np.arange(count))[:count]
    indices = [tuple(map(int, np.unravel_index(position, np.shape(golden)))) for position in candidates[top]]
    return [Element(index, _text(actual[index]), _text(golden[index])) for index in indices]


def _text(value: Any) -> str:
    return f"{value:.9g}" if isinstance(value, float) else str(value)


def _mismatch(wrong: Array, worst: list[Element], actual: Array) -> str | None:
    if not wrong.any():
        return None
    hint = " The output is all zeros: was it ever written?" if actual.size > 1 and not actual.any() else ""
    counts, first = f"{wrong.sum()} of {wrong.size} elements are wrong", worst[0]
    return f"{counts}; the worst, at {list(first.index)}, is {first.actual} instead of {first.expected}.{hint}"
