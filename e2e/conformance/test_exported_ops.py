"""A sample of every overload through ExecuTorch's own exporter, with its decompositions and its Vulkan partitioner."""

import warnings

import pytest
from op_samples import SWEEPS, reference
from op_sources import SOURCES
from table import as_module

import webpte
from webpte.compare import Tolerance

# ExecuTorch 1.5.1 can't export the samples of these, so only `test_op_samples.py` has them.
NOT_EXPORTED = {
    "_native_batch_norm_legit": "it has no out variant for running statistics",
    "_native_batch_norm_legit_functional": "it has no out variant",
    "masked_select": "it finds no bound for the result",
}
KEYS = sorted(SOURCES)
GROUPS = [[key for key in KEYS[start : start + 10] if key not in NOT_EXPORTED] for start in range(0, len(KEYS), 10)]


def _together(functions, counts):
    def run(*inputs):
        given = iter(inputs)
        return [
            each for f, count in zip(functions, counts, strict=True) for each in f(*(next(given) for _ in range(count)))
        ]

    return as_module(run)


def build(sources, lowering):
    from webpte.exporter.golden import golden_runs

    with warnings.catch_warnings(action="ignore"):
        calls = [call for key, each in sources.items() for (call,) in SWEEPS["quick"](key, each)]
    inputs, counts = tuple(x for call in calls for x in call.inputs), [len(call.inputs) for call in calls]
    program = webpte.export(_together(calls, counts), inputs, lowering=lowering)
    return program, golden_runs(_together([*map(reference, calls)], counts), [inputs])


@pytest.mark.slow
@pytest.mark.parametrize("lowering", ["portable", "vulkan"])
@pytest.mark.parametrize("keys", GROUPS, ids=lambda keys: f"{keys[0]}..{keys[-1]}")
def test_exported(keys, lowering, check_case):
    sources = {key: SOURCES[key] for key in keys}
    check_case(f"exported/{keys[0]}", lowering, Tolerance(atol=1e-4, rtol=1e-4), build, sources, lowering)
