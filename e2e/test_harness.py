"""The harness can fail: each kind of fault is planted in the browser, under a case that otherwise passes."""

import pytest
from samples import sample

import webpte
from webpte.check import check_runs
from webpte.compare import Tolerance
from webpte.report import CaseResult


@pytest.fixture
def stored(store):
    return sample(store, "add")


def problems(browser, stored):
    tolerance = Tolerance(atol=1e-4, rtol=1e-3)
    with browser.load(stored.pte) as model:
        return CaseResult("add", "portable", tolerance, check_runs(model, stored.runs, tolerance)).problems


@pytest.mark.parametrize(
    ("statement", "message"),
    [("x *= 1.01;", "6 of 6 elements are wrong; the worst, at"), ("if (at >= 0) { return; }", "was it ever written?")],
    ids=["wrong value", "unwritten output"],
)
def test_a_wrong_output_fails(stored, browser, sabotage, statement, message):
    assert problems(browser, stored) == []
    sabotage.rewrite_stores(statement)
    assert message in problems(browser, stored)[0]


def test_a_shader_error_fails(stored, browser, sabotage):
    sabotage.lose_device()
    spoil = "(create, { code }) => create({ code: `${code} const wrong = undeclared;` })"
    sabotage.wrap("GPUDevice.prototype", "createShaderModule", spoil)
    with pytest.raises(webpte.Error, match=r"(?s)shader.*undeclared") as caught:
        problems(browser, stored)
    assert caught.value.code == "gpu"


def test_a_validation_error_fails_rather_than_giving_stale_data(stored, browser, sabotage):
    with browser.load(stored.pte) as model:
        model.run(*stored.runs[0].inputs)
        sabotage.wrap("GPUQueue.prototype", "submit", "(submit, work) => submit([...work, ...work])")
        with pytest.raises(webpte.Error) as caught:
            model.run(*stored.runs[0].inputs)
    assert caught.value.code == "gpu"


def test_a_hung_page_fails_and_the_next_load_works(stored, browser, sabotage, monkeypatch):
    with browser.load(stored.pte) as model, monkeypatch.context() as patch:
        sabotage.wrap("GPUQueue.prototype", "submit", "() => { for (;;); }")
        patch.setattr(browser, "timeout", 1.0)
        with pytest.raises(webpte.Error, match=r"no answer for 1 s \(during run\)"):
            model.run(*stored.runs[0].inputs)
    assert problems(browser, stored) == []
