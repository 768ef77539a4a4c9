"""The comparison must fail what is wrong, and only that."""

import numpy as np
import pytest

from webpte.check import check_outputs
from webpte.compare import EXACT, UNBOUNDED, Tolerance, compare
from webpte.exporter.cases import Noise, Run

LOOSE = Tolerance(atol=1.0, rtol=1.0)
inf, nan = np.inf, np.nan


def f32(*values):
    return np.array(values, np.float32)


def test_errors_are_measured():
    result = compare(f32(1, 2 + 3 * 2**-22, 0), np.array([1.0, 2.0, 0.0]), "float32", LOOSE)
    assert (result.problem, result.absolute, result.relative, result.ulp) == (None, 3 * 2**-22, 3 * 2**-23, 3)
    assert result.l2 == pytest.approx(3 * 2**-22 / 5**0.5)
    assert result.histogram[:4] == [2, 0, 1, 0]
    assert [element.index for element in result.worst] == [(1,)]


@pytest.mark.parametrize(
    ("actual", "golden", "passes"),
    [
        ([nan, inf, -inf], [nan, inf, -inf], True),
        ([nan, 1], [1, nan], False),
        ([inf], [-inf], False),
        ([inf], [1e38], False),
        ([3e38], [inf], False),
        ([inf], [1e39], True),
    ],
)
def test_nan_and_inf_agree_by_position(actual, golden, passes):
    result = compare(f32(*actual), np.array(golden, float), "float32", LOOSE)
    assert (result.problem is None, result.l2) == (passes, 0 if passes else UNBOUNDED)


def test_exact_means_correctly_rounded():
    assert compare(f32(0.1), np.array([0.1]), "float32", EXACT).problem is None
    assert compare(np.nextafter(f32(0.1), 1), np.array([0.1]), "float32", EXACT).problem


@pytest.mark.parametrize(
    ("actual", "golden", "dtype", "message"),
    [
        (f32(1, 2), np.ones((1, 2)), "float32", "shape is (2,), expected (1, 2)"),
        (np.ones(2, np.float16), np.ones(2), "float32", "dtype is float16, expected float32"),
        (np.array([2**60]), np.array([2**60 + 1]), "int64", "1 of 1 elements are wrong"),
        (np.array(True), np.array(False), "bool", "is True instead of False"),
        (3, np.array(3), "int64", "expected a tensor"),
        (3, 3.0, None, "got 3, expected 3.0"),
    ],
)
def test_no_tolerance_excuses_a_wrong_type_or_integer(actual, golden, dtype, message):
    assert message in compare(actual, golden, dtype, LOOSE).problem


def verdict(actual, golden, noise):
    return check_outputs([actual.astype(np.float32)], Run([], [golden], ["float32"], noise=[noise]), None)[0].problem


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_the_default_verdict_follows_pytorchs_own_error(scale):
    golden = np.random.default_rng(0).normal(size=100_000) * scale
    steady, unsteady = Noise("float32", 2e-7, 1e-6 * scale), Noise("float32", 1e-4, 5e-4 * scale)
    assert verdict(golden * (1 + 2e-6), golden, steady) is None
    assert verdict(golden * (1 + 1e-4), golden, steady)
    assert verdict(golden * (1 + 1e-4), golden, unsteady) is None
    one_stray = golden + (np.arange(golden.size) == 7) * 1e-3 * scale
    assert "1 of 100000 elements are wrong; the worst, at [7]" in verdict(one_stray, golden, steady)


def test_an_unstable_model_does_not_pass_everything():
    golden = np.arange(1.0, 9.0)
    assert "rounding decides this output" in verdict(-golden, golden, Noise("float32", 0.9, 9.0))


@pytest.mark.exports
@pytest.mark.parametrize("huge", [1e60, 1e300])
def test_a_golden_past_float32_excuses_no_other_element(huge):
    import torch

    from webpte.exporter.golden import measure_noise

    golden = np.append(np.ones(100_000), huge)
    actual = np.append(np.ones(100_000), inf)
    for noise in None, measure_noise([torch.ones(golden.shape)], torch.tensor(golden), "float32"):
        assert noise is None or noise == Noise("float32", 0.0, 0.0)
        actual[7] = 1.0
        assert verdict(actual, golden, noise) is None
        actual[7] = 1.001
        assert "the worst, at [7]" in verdict(actual, golden, noise)
