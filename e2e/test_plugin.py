"""The pytest plugin, in a suite of a user's own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from samples import sample

import webpte

SUITE = """
import numpy as np
import pytest

@pytest.mark.parametrize("factor", {factors})
def test_sum(webpte_assert, factor):
    x = np.arange(6.0).reshape(2, 3)
    webpte_assert({pte!r}, (x, x), expected=[x * factor * {drift}], rtol=0.01)
"""


def run_pytest(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    paths = [str(Path(webpte.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    command = [sys.executable, "-m", "pytest", "-p", "webpte.plugin", *arguments]
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.fixture
def write_suite(store, tmp_path):
    pte = str(sample(store, "add").pte.absolute())
    return lambda factors, drift=1: (tmp_path / "test_user.py").write_text(
        SUITE.format(factors=factors, drift=drift, pte=pte)
    )


# Loaded before ours, it notes each import statement of webpte's, whether or not the module is already there.
WITNESS = """
import builtins

imported, plain = set(), builtins.__import__

def noting(name, globals=None, *rest, **options):
    if (globals or {}).get("__name__", "").startswith("webpte"):
        imported.add(name.partition(".")[0])
    return plain(name, globals, *rest, **options)

builtins.__import__ = noting
"""
UNRELATED = """
import sys
from witness import imported

def test():
    assert imported - sys.stdlib_module_names - {"_pytest"} == {"pytest", "webpte"}
"""


def test_an_unrelated_suite_imports_nothing_heavy(tmp_path):
    (tmp_path / "witness.py").write_text(WITNESS)
    (tmp_path / "test_other.py").write_text(UNRELATED)
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = -p witness -p numpy")
    result = run_pytest(tmp_path)
    assert result.returncode == 0, result.stdout


def test_workers_write_one_report_which_is_the_next_baseline(write_suite, tmp_path):
    pytest.importorskip("xdist")
    write_suite([2, 2.001, 3, 4])
    result = run_pytest(tmp_path, "-n", "2", "--webpte-report", "out/report.html")
    assert result.returncode == 1 and "2 failed, 2 passed" in result.stdout, result.stdout
    assert "5 of 6 elements are wrong" in result.stdout
    cases = webpte.Report.load(tmp_path / "out" / "report.json").cases
    assert {case.name: not case.problems for case in cases} == {
        f"test_user.py::test_sum[{factor}]": factor < 3 for factor in [2, 2.001, 3, 4]
    }

    write_suite([2], drift=1.001)
    result = run_pytest(tmp_path, "--webpte-baseline", "out/report.json")
    assert result.returncode == 1 and "1 passed" in result.stdout and "grew from" in result.stdout, result.stdout


def test_a_test_that_never_reaches_the_browser_fails_the_report(write_suite, tmp_path):
    write_suite([2])
    (tmp_path / "report.md").write_text("### Passed: an earlier run")
    result = run_pytest(tmp_path, "--webpte-report", "report.html", "--webpte-executable", "/nowhere/browser")
    assert result.returncode == 1, result.stdout
    text = (tmp_path / "report.md").read_text()
    assert text.startswith("### Failed: 0 of 1") and "/nowhere/browser" in text


def test_a_remote_browser(write_suite, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPTE_ENGINE", "chrome")
    write_suite([2])
    command = [sys.executable, "-m", "playwright", "run-server", "--unsafe", "--host", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as server:
        try:
            address = re.search(r"ws://\S+", server.stdout.readline())[0]
            with webpte.Browser(adapter="software") as local:
                executable = local.launch_options["executable_path"]
            options = ["--webpte-remote", address, "--webpte-executable", executable, "--webpte-adapter", "software"]
            result = run_pytest(tmp_path, *options)
            assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout
        finally:
            os.killpg(server.pid, 15)
    with pytest.raises(webpte.Error, match="failed to start"):
        webpte.Browser(remote=address, adapter="software")
