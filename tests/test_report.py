"""The report's files, and drift between two reports."""

import json

import numpy as np
import pytest

import webpte
from webpte.cli import main
from webpte.compare import Tolerance, compare
from webpte.report import CaseResult, Environment, Report

GOLDEN = np.linspace(1, 2, 64)


def case(name, error, **fields):
    output = compare((GOLDEN * (1 + error)).astype(np.float32), GOLDEN, "float32", Tolerance(rtol=1e-3))
    return CaseResult(name, "portable", Tolerance(rtol=1e-3), [[output]], None, Environment("b", "a", "v"), **fields)


def test_a_saved_report_loads_again(tmp_path):
    report = Report([case("right", 0), case("wrong", np.nan), CaseResult("broken", "vulkan", None, error="no op")])
    report.save(tmp_path / "rapport é.json")
    assert Report.load(tmp_path / "rapport é.json") == report
    saved = json.loads((tmp_path / "rapport é.json").read_text(), parse_constant=pytest.fail)
    assert (saved["version"], saved["passed"]) == (1, False)
    assert [each["passed"] for each in saved["cases"]] == [True, False, False]
    assert not report


def test_a_case_that_compared_nothing_fails():
    assert not Report([CaseResult("empty", "portable", None, [[]])]).passed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2, "cases": []}', "version 2"),
        ('{"version": 1, "cases": [{"name": 3}]}', "not a whole JSON report"),
        ('{"version": 1, "cas', "not a whole JSON report"),
        ("<!doctype html>", "give the .json file"),
        ("[]", "not a whole JSON report"),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, content, message):
    (tmp_path / "old.json").write_text(content)
    with pytest.raises(webpte.Error, match=message):
        Report.load(tmp_path / "old.json")


def test_markdown_keeps_text_as_text_and_fits_a_comment():
    failures = [CaseResult(f"<b>|@{n}\n", "portable", None, error="```" + "x" * 500) for n in range(5000)]
    text = Report(failures).to_markdown()
    assert r"| \<b\>\|\@0 | portable |" in text
    assert text.count("\n````\n") == 2
    assert len(text) < 65_536


@pytest.mark.parametrize(
    ("before", "after", "regression"),
    [(0, 1e-6, None), (1e-5, 5e-5, None), (1e-4, 0, None), (1e-7, 5e-5, "grew from"), (5e-4, 2e-3, "fails now")],
)
def test_drift_fails_on_a_regression_and_not_on_noise(tmp_path, capsys, before, after, regression):
    Report([case("model", before), case("dropped", 0)]).save(tmp_path / "old.json")
    Report([case("model", after), case("added", 0)]).save(tmp_path / "new.json")
    assert main(["drift", str(tmp_path / "old.json"), str(tmp_path / "new.json")]) == (3 if regression else 0)
    printed = capsys.readouterr().out
    assert (regression or "regressions since the baseline: 0") in printed
    assert "not run: 1" in printed


def test_a_growing_loss_from_quantization_is_a_regression():
    old, new = (Report([case("model", 0, quantization_l2=loss)]) for loss in (0.01, 0.1))
    assert old.against(old).passed
    assert not new.against(old).passed


def test_an_unrelated_baseline_is_an_error():
    with pytest.raises(webpte.Error, match="no case in common"):
        Report([case("one", 0), case("two", 0)]).against(Report([case("other", 0)]))


@pytest.mark.parametrize("name", ["model.json", "model.md"])
def test_saving_replaces_an_earlier_report_and_no_other_file(tmp_path, name):
    for error in (0, np.nan, 0):
        Report([case("model", error)]).save(tmp_path / "model.html")
    (tmp_path / name).write_text("mine")
    with pytest.raises(webpte.Error, match=f"{name}, which is no report"):
        Report([case("model", 0)]).save(tmp_path / "model.html")
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("command", ["drift old.json new.json", "verify model.pte --baseline old.json"])
def test_a_report_never_replaces_its_baseline(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    Report([old := case("model", 1e-7)]).save("old.json")
    Report([case("model", 5e-5)]).save("new.json")
    assert main([*command.split(), "--report", str(tmp_path / "old.html")]) == 1
    assert "would replace its baseline" in capsys.readouterr().err
    assert Report.load("old.json").cases == [old]
