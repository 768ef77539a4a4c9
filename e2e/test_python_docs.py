"""The examples in the Python side's pages run as they stand."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

from webpte.cli import main

pytestmark = pytest.mark.exports

DOCS = Path(__file__).resolve().parents[1] / "docs"


def examples(page):
    """Runs the page's scripts and webpte commands. A block that starts with a file's name is saved as that file."""
    commands = []
    for language, text in re.findall(r"^```(python|console)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S):
        if language == "python":
            named = re.match(r"# (\w+\.py)\n", text)
            Path(named[1] if named else "example.py").write_text(text)
            if not named:
                runpy.run_path("example.py")
        commands += [shlex.split(line) for line in re.findall(r"^\$ (.*)", text, re.M)]
    for program, *arguments in commands:
        assert program == "pytest" or main(arguments) == 0
    return [arguments for program, *arguments in commands if program == "pytest"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


def test_python():
    examples("python.md")
    assert Path("model.pte").is_file()


def test_verify():
    (arguments,) = examples("verify.md")
    assert pytest.main(["-p", "webpte.plugin", "-p", "no:logging", *arguments]) == 0
    assert "Passed: 1 of 1" in Path("artifacts/numerics.md").read_text()


def test_testing(check_case):
    examples("testing.md")
    test = runpy.run_path("test_example.py")["test_example"]
    parameters = test.pytestmark[0].args[1]
    assert len(parameters) == 4
    for parameter in parameters:
        test(*parameter.values, check_case)
