"""Every op on PyTorch's own samples, against fp64 or exact answers."""

import json

import numpy as np
import pytest
from op_samples import build
from op_sources import SOURCES

import webpte
from webpte.compare import Tolerance, compare

RELATIVE = {"float16": 2e-3, "bfloat16": 1.6e-2}
FLOAT32 = 1e-5


def tolerance_for(run, golden, dtype):
    """A result that may sum several terms is judged by its largest element, and an elementwise one by each."""
    relative = RELATIVE.get(dtype, FLOAT32)
    shapes = {np.shape(each) for each in run.inputs}
    is_special = shapes == {np.shape(golden)} and any(not np.isfinite(each).all() for each in run.inputs)
    largest = 0 if is_special else np.abs(np.nan_to_num(golden, posinf=0, neginf=0), dtype=float).max(initial=0)
    return Tolerance(atol=relative * max(largest, 0.1), rtol=relative)


def exceeds_int32(run):
    wide = [each for each in run.inputs + run.expected if np.asarray(each).dtype == np.int64]
    return any((np.asarray(each) != np.asarray(each).astype(np.int32)).any() for each in wide)


def problems_of(model, run):
    try:
        outputs = model.run(*run.inputs, method=run.method)
    except webpte.Error as error:
        return [] if exceeds_int32(run) and "fit" in str(error) else [str(error)]
    triples = zip(outputs, run.expected, run.dtypes, strict=True)
    found = [compare(actual, golden, dtype, tolerance_for(run, golden, dtype)) for actual, golden, dtype in triples]
    return [f"output {number}: {each.problem}" for number, each in enumerate(found) if each.problem]


@pytest.mark.parametrize("key", sorted(SOURCES))
@pytest.mark.parametrize(
    "sweep", ["quick", *(pytest.param(sweep, marks=pytest.mark.slow) for sweep in ("whole", "dynamic"))]
)
def test_samples(key, sweep, store, load_options, request, record_property):
    stored = store.get(f"samples-{key}-{sweep}", build, key, SOURCES[key], sweep)
    assert stored.runs or sweep == "dynamic", "the op has no samples"
    problems = []
    if stored.runs:  # a factory has no input to vary
        with request.getfixturevalue("browser").load(stored.pte, **load_options) as model:
            problems = [
                f"{run.method} on {[np.shape(each) for each in run.inputs]}: {problem}"
                for run in stored.runs
                for problem in problems_of(model, run)
            ]
    if problems:
        pytest.fail(
            f"{len(problems)} problems in {len(stored.runs)} samples\n" + "\n".join(problems[:8]), pytrace=False
        )
    left_out = json.loads(stored.data[0].read_text())
    record_property(
        "samples", json.dumps({"key": key, "sweep": sweep, "passed": len(stored.runs), "left_out": left_out})
    )
