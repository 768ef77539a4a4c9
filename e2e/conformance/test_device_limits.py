"""Work past the default limits of WebGPU, which the baseline profile forces. Large tensors stay on the GPU."""

from functools import partial

import numpy as np
import pytest
from sweeps import portable_test, slow_test
from table import F, as_module, build, case, torch

import webpte
from webpte.compare import EXACT

exact = partial(case, tolerance=EXACT)

WORKGROUPS = 65_535
BINDING_WORDS = 2**25  # 128 MiB


def numbers(count):
    return [[float(i)] for i in range(count)]


def ends(x):
    return x.flatten()[:3], x.flatten()[-3:]


def stored_ends(x):
    """A scatter writes into the whole tensor, so that it must be stored."""
    return ends(x.flatten().index_put((torch.tensor([1]),), x.flatten()[:1] + 1))


def ramp(x, *shape):
    return (torch.arange(torch.Size(shape).numel()) % 1021 + x).view(shape)


BINDINGS = [
    exact("inputs/cat", lambda *parts: torch.cat(parts), *numbers(32)),
    exact("inputs/sum", lambda *terms: sum(terms), *numbers(20)),
    exact(
        "inputs/weights",
        lambda x, *terms: sum(x * term for term in terms),
        [1.0, 2.0],
        weights=[[1.0, float(i)] for i in range(12)],
    ),
    exact("inputs/indices", lambda x, *indices: x[indices], (2,) * 8, *([[0, 1, 1]] * 8)),
    exact("outputs", lambda x: [x + i for i in range(12)], [1.0, 2.0]),
]
GRIDS = [
    exact("workgroups/map", lambda x: stored_ends(ramp(x, WORKGROUPS * 256 + 1)), [1.0]),
    case("workgroups/rows", lambda x: stored_ends((ramp(x, WORKGROUPS + 2, 64) * 0.01).softmax(-1)), [1.0]),
    case("workgroups/short_rows", lambda x: x.softmax(-1), (WORKGROUPS + 1, 2)),
]
# These keep the adapter's own profile: with a GPU's tiles, a software adapter takes minutes.
BATCHES = [
    exact(
        "workgroups/batches",
        lambda x: stored_ends(ramp(x, WORKGROUPS + 2, 2, 4) @ ramp(x, WORKGROUPS + 2, 4, 4)),
        [1.0],
    ),
    case(
        "workgroups/attention",
        lambda x: stored_ends(F.scaled_dot_product_attention(*[ramp(x, WORKGROUPS + 2, 1, 1, 4).sin()] * 3)),
        [1.0],
    ),
]

test_bindings = portable_test(BINDINGS, profile="baseline")
test_grids = slow_test(GRIDS, profile="baseline")
test_batches = slow_test(BATCHES)


@pytest.mark.slow
@pytest.mark.exports
def test_weight_larger_than_a_binding(browser):
    """Exported afresh, as the store would hold 130 MiB."""
    rows = BINDING_WORDS // 1024 + 500
    table = (torch.arange(rows * 1024) % 1021 % 7).float().view(rows, 1024)
    module = as_module(lambda ids, x, table: (F.embedding(ids, table), F.linear(x, table)), [table])
    inputs = torch.tensor([0, rows - 1, BINDING_WORDS // 1024]), torch.arange(2048.0).view(2, 1024) % 3
    with browser.load(webpte.export(module, inputs), profile="baseline") as model:
        for actual, expected in zip(model.run(*inputs), module(*inputs), strict=True):
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.slow
def test_activation_larger_than_a_binding(store, check_case, browser):
    passing = exact("activation/passing", lambda x: ends(ramp(x, BINDING_WORDS + 1) + 1), [1.0])
    check_case(passing.name, "portable", EXACT, build, passing, "portable", profile="baseline")
    kept = exact("activation/stored", lambda x: stored_ends(ramp(x, BINDING_WORDS + 1)), [1.0])
    stored = store.get(f"{kept.name}-portable", build, kept, "portable")
    with pytest.raises(webpte.Error, match="bytes") as raised, browser.load(stored.pte, profile="baseline") as model:
        model.run(*stored.runs[0].inputs)
    assert raised.value.code == "limit"


@pytest.mark.slow
def test_repeated_runs_are_identical(store, browser):
    layer = case("repeats", lambda x, w, b: F.linear(x, w, b), (1, 1500, 384), weights=[(384, 384), (384,)])
    stored = store.get(f"{layer.name}-portable", build, layer, "portable")
    with browser.load(stored.pte) as model:
        (run,) = stored.runs
        first = model.run(*run.inputs)[0]
        np.testing.assert_allclose(first, run.expected[0], atol=1e-3)
        for _ in range(5 if browser.adapter.software else 100):
            np.testing.assert_array_equal(model.run(*run.inputs)[0], first)
