"""The small exports in web/test/files whose answers are plain, on the GPU."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import webpte

FILES = Path(__file__).parents[2] / "web/test/files"
X = np.arange(-3, 5, dtype="float32").reshape(2, 4)


def load(browser, name):
    return browser.load(FILES / f"{name}.pte", data=list(FILES.glob(f"{name}.ptd")))


def test_a_dropped_input_is_repaired(browser):
    with load(browser, "unused-input") as model:
        assert_allclose(model.run(np.ones((3, 5)), X)[0], np.sin(X), rtol=1e-5)


def test_a_repeated_output_is_repaired(browser):
    with load(browser, "repeated-output") as model:
        assert_array_equal(model.run(X), [X.clip(0)] * 2)


@pytest.mark.parametrize("name", ["state", "state-aliased"])
def test_a_buffer_lasts_between_runs(browser, name):
    with load(browser, name) as model:
        assert_array_equal([model.run(X)[0] for _ in range(3)], [2 * X, 4 * X, 6 * X])


def test_methods_share_a_buffer(browser):
    with load(browser, "state-shared") as model:
        model.run(X, method="add")
        assert_array_equal(model.run(method="peek")[0], -X)


@pytest.mark.parametrize("name", ["external-vulkan", "external-xnnpack"])
def test_a_delegate_reads_a_ptd_file(browser, name):
    x = np.tile(X, 8)
    with load(browser, name) as model, load(browser, "external-portable") as plain:
        assert_allclose(model.run(x), plain.run(x), rtol=1e-5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda pte: pte[:-1], "truncated"),
        (lambda pte: b"<!DOCTYPE html>", "HTML"),
        (lambda pte: pte.replace(b"VulkanBackend", b"CoreMLBackend"), "CoreMLBackend.*webpte.export"),
        (lambda pte: pte.replace(b"aten.relu", b"aten.rel9"), "lacks: rel9"),
    ],
)
def test_a_bad_file_is_named_and_the_next_load_works(browser, damage, message):
    with pytest.raises(webpte.Error, match=message):
        browser.load(damage((FILES / "repeated-output.pte").read_bytes()))
    with load(browser, "repeated-output") as model:
        assert_array_equal(model.run(X)[0], X.clip(0))
