"""Runs a program's recorded calls in the browser and judges the outputs against their goldens."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from webpte.compare import Comparison, Tolerance, compare
from webpte.exporter.cases import Noise, Run
from webpte.model import Model
from webpte.tensors import Array

# By the dtype of the arithmetic: how many times PyTorch's own error is allowed, and the relative error allowed on top.
# GPUs sum in another order and have looser exp and log, which matters in float32. In the narrower types,
# the error is mostly the rounding of stored values, which both sides share.
_ALLOWANCES = {"float32": (16, 2.0**-17), "float16": (4, 2.0**-10), "bfloat16": (4, 2.0**-7)}
# One element may be this much further out than the typical one.
_OUTLIER = 8
# However unstable a model is, an answer that is further out than this proves nothing.
MOST_L2 = 0.25


def _sizes(golden: Any) -> Array:
    """A value that float32 cannot hold counts as zero, so that it excuses no error in the others."""
    sizes = np.abs(golden)
    return np.where(sizes <= np.finfo(np.float32).max, sizes, 0.0)


def allowance(golden: Any, noise: Noise, most_l2: float = MOST_L2) -> Tolerance:
    """The default verdict: the error that rounding can explain, given the error that it causes in PyTorch."""
    factor, floor = _ALLOWANCES[noise.dtype]
    typical = float(np.linalg.norm(_sizes(golden)) / np.sqrt(np.size(golden) or 1))
    atol = factor * noise.absolute + _OUTLIER * floor * typical
    return Tolerance(atol, _OUTLIER * floor, min(factor * noise.l2 + floor, most_l2))


def assumed_noise(golden: Any, dtype: str | None) -> Noise:
    """For a golden that comes without PyTorch's own result: about that of a deep network."""
    dtype = dtype if dtype in _ALLOWANCES else "float32"
    l2 = _ALLOWANCES[dtype][1] / 2
    return Noise(dtype, l2, l2 * float(_sizes(golden).max(initial=0.0)))


def check_runs(model: Model, runs: Iterable[Run], tolerance: Tolerance | None) -> list[list[Comparison]]:
    """For each run, in order, a comparison for each output. Without a tolerance, the default verdict applies."""
    return [check_outputs(model.run(*run.inputs, method=run.method), run, tolerance) for run in runs]


def check_outputs(outputs: list[Any], run: Run, tolerance: Tolerance | None) -> list[Comparison]:
    if len(outputs) != len(run.expected):
        return [Comparison(None, (), f"got {len(outputs)} outputs, expected {len(run.expected)}")]
    columns = zip_longest(outputs, run.expected, run.dtypes, run.noise)
    return [_check(actual, golden, dtype, noise, tolerance) for actual, golden, dtype, noise in columns]


def _check(actual: Any, golden: Any, dtype: str | None, noise: Noise | None, tolerance: Tolerance | None) -> Comparison:
    is_default = tolerance is None and np.asarray(golden).dtype.kind == "f"
    limits = allowance(golden, noise or assumed_noise(golden, dtype)) if is_default else tolerance or Tolerance()
    result = compare(actual, golden, dtype, limits)
    # Infinity is the nearest float16 to a large value, but not one that a user can work with.
    if is_default and dtype == "float16" and not result.problem and (np.isinf(actual) & np.isfinite(golden)).any():
        result = replace(result, problem="overflows float16: it is infinite where the golden is not")
    if result.problem and noise and noise.l2 > MOST_L2:
        unstable = f" PyTorch's own error is {noise.l2:.2g}, so rounding decides this output: set atol and rtol."
        result = replace(result, problem=result.problem + unstable)
    return replace(result, pytorch_l2=noise.l2 if noise else None)
