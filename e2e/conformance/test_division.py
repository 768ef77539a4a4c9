"""Division is correctly rounded, however loose the GPU's own is."""

import numpy as np
import pytest
from direct import build, ones

COUNT = 1 << 15
FLOATS = ones("float32", COUNT)
DIVISORS = (3.0, 7.5, 15.0, 255.0, 0.125)
CALLS = {"tensor": ("div.Tensor", FLOATS, FLOATS)} | {str(each): ("div.Scalar", FLOATS, each) for each in DIVISORS}

# WGSL lets a division be 2.5 ULP off.
SKEW = """(create, options) => {
  const code = options.code.replace("1.0 / f32(divisor)", `${argument} / f32(divisor)`);
  globalThis.skewed ||= code !== options.code;
  return create({ ...options, code });
}"""


def operands():
    """Normal floats of every size and sign. Many lie next to a power of two, where quotients change their exponent."""
    random = np.random.default_rng(0)
    significands = random.integers(0, 1 << 23, (2, COUNT))
    significands = np.where(random.random((2, COUNT)) < 0.3, (significands % 8 - 4) % (1 << 23), significands)
    exponents = random.integers(1, 255, (2, COUNT)) + 256 * random.integers(0, 2, (2, COUNT))
    return (exponents << 23 | significands).astype(np.uint32).view(np.float32)


@np.errstate(over="ignore", under="ignore")
def check(model):
    a, b = operands()
    for method, inputs, expected in [("tensor", (a, b), a / b), *((str(n), (a,), a / n) for n in DIVISORS)]:
        (actual,) = model.run(*inputs, method=method)
        subnormal = np.abs(expected) <= np.finfo(np.float32).tiny
        np.testing.assert_array_equal(actual[~subnormal], expected[~subnormal], err_msg=method)
        assert (np.abs(actual[subnormal]) <= np.finfo(np.float32).tiny).all()


@pytest.fixture
def pte(store):
    return store.get("divisions", build, CALLS).pte


def test_quotients_equal_numpy(pte, browser):
    with browser.load(pte) as model:
        check(model)


@pytest.mark.parametrize("factor", [1 - 3 * 2**-23, 1 + 3 * 2**-23])
def test_with_a_loose_divider(factor, pte, sabotage, browser):
    browser.evaluate("() => void (globalThis.skewed = false)")
    sabotage.wrap("GPUDevice.prototype", "createShaderModule", SKEW, factor)
    try:
        sabotage.lose_device()  # with its compiled pipelines
        with browser.load(pte) as model:
            check(model)
        assert browser.evaluate("() => globalThis.skewed")
    finally:
        sabotage.lose_device()
