"""The random ops, by their statistics. Each bound is about seven standard errors, as every run draws afresh."""

import math

import numpy as np
import pytest
from direct import build, ones

COUNT = 40_000
ERROR = 7 / math.sqrt(COUNT)
CALLS = {
    "rand": ("rand", [200, 200]),
    "rand_like": ("rand_like", ones("float32", COUNT)),
    "rand_half": ("rand", [COUNT], {"dtype": "float16"}),
    "randn": ("randn", [COUNT]),
    "randn_like": ("randn_like", ones("float32", COUNT)),
    "randint": ("randint.low", -3, 7, [COUNT]),
    "randperm": ("randperm", 5000),
    "dropout": ("native_dropout", ones("float32", COUNT), 0.25, True),
    "dropout_all": ("native_dropout", ones("float32", COUNT), 1.0, True),
    "dropout_off": ("native_dropout", ones("float32", COUNT), 0.25, False),
}


@pytest.fixture(scope="module")
def draw(store, request):
    stored = store.get("random-numbers", build, CALLS)
    with request.getfixturevalue("browser").load(stored.pte) as model:
        yield lambda name: model.run(*[np.ones(COUNT, np.float32)] * callable(CALLS[name][1]), method=name)


def normal_cdf(values):
    return 0.5 + 0.5 * np.vectorize(math.erf)(values / math.sqrt(2))


@pytest.mark.parametrize("name", ["rand", "rand_like", "rand_half", "randn", "randn_like"])
def test_distribution_and_independence(name, draw):
    first, second = (draw(name)[0].ravel().astype(float) for _ in range(2))
    if name.startswith("randn"):
        first, second = normal_cdf(first), normal_cdf(second)
    else:
        assert first.min() >= 0 and first.max() < 1
    assert np.abs(np.sort(first) - np.arange(COUNT) / COUNT).max() < ERROR / 2  # Kolmogorov's statistic
    for other in (second, np.roll(first, 1), np.roll(first, 200), np.roll(second, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < ERROR


def test_integers_are_equally_likely(draw):
    values, counts = np.unique(draw("randint")[0], return_counts=True)
    assert values.tolist() == list(range(-3, 7))
    assert np.abs(counts / COUNT - 0.1).max() < 0.3 * ERROR


def test_permutations(draw):
    (first,), (second,) = draw("randperm"), draw("randperm")
    assert sorted(first) == list(range(5000))
    for other in (second, np.arange(5000)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 7 / math.sqrt(5000)


def test_dropout(draw):
    values, kept = draw("dropout")
    assert abs(kept.mean() - 0.75) < ERROR / 2
    np.testing.assert_allclose(values, kept / 0.75, rtol=1e-6)
    assert not np.any(draw("dropout_all"))
    assert (np.array(draw("dropout_off")) == 1).all()
