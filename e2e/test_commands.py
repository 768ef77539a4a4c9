"""`webpte run`, `inspect`, `doctor` and `verify`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import sample

from webpte.cli import main

ROOT = Path(__file__).resolve().parents[1]
X = np.arange(6.0).reshape(2, 3)

FACTORY = """
import torch

def make():
    print("making the model")
    torch.manual_seed(0)
    return torch.nn.Linear(3, 4), (torch.randn(3, 3),), None, ({0: torch.export.Dim("rows", min=2, max=9)},)
"""


@pytest.fixture
def webpte(store, tmp_path, monkeypatch, capsys):
    """Runs a command beside "add é.pte" and its inputs, and gives the status and what was printed."""
    shutil.copy(sample(store, "add").pte, tmp_path / "add é.pte")
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.savez("both.npz", X, 10 * X)

    def run(*arguments):
        status = main(arguments)
        out, err = capsys.readouterr()
        return status, out + err if status else out

    return run


def test_run(webpte):
    status, printed = webpte("run", "add é.pte", "both.npz", "--json", "-o", "out put.npz")
    assert status == 0
    assert json.loads(printed)["outputs"] == [{"dtype": "float32", "shape": [2, 3], "data": [0, 11, 22, 33, 44, 55]}]
    np.testing.assert_array_equal(np.load("out put.npz")["output_0"], 11 * X)


def test_run_takes_files_after_options_and_saves_a_lone_array(webpte):
    assert webpte("run", "add é.pte", "-o", "y.npy", "x.npy", "--json", "x.npy")[0] == 0
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)


@pytest.mark.parametrize("target", ["add é.pte", "./both.npz"])
def test_run_replaces_no_file_that_it_reads(webpte, target):
    before = Path(target).read_bytes()
    status, printed = webpte("run", "add é.pte", "both.npz", "-o", target)
    assert status == 1 and "which this run reads" in printed and Path(target).read_bytes() == before


def test_run_supplies_the_inputs_that_export_fixed(webpte, browser):
    """No array can stand for this model's string and None."""
    pte = ROOT / "web/test/files/keywords.pte"
    with browser.load(pte) as model:
        x, gain, shift = np.arange(24.0).reshape(3, *model.signature()["inputs"][0]["shape"])
        [expected] = model.run(x, "fast", None, gain, shift)
    np.savez("three.npz", x, gain, shift)
    assert webpte("run", str(pte), "three.npz", "-o", "y.npy")[0] == 0
    np.testing.assert_array_equal(np.load("y.npy"), expected)


@pytest.mark.parametrize("name", ["packed.npz", "x.npy"])
def test_a_damaged_array_is_named(webpte, name):
    np.savez_compressed("packed.npz", np.arange(4000.0))
    content = Path(name).read_bytes()
    damaged = content.replace(b"3)", b"3 ") if name == "x.npy" else content[:70] + b"\xff" * 20 + content[90:]
    Path(name).write_bytes(damaged)
    status, printed = webpte("run", "add é.pte", name)
    assert status == 1 and f"{name} is not a whole" in printed


def test_a_reader_that_stops_early_causes_no_traceback(store, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "webpte", "bundle", sample(store, "add").pte, "-o", tmp_path]
    with open(writing) as closed:
        done = subprocess.run(command, cwd=ROOT, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.exports
def test_a_script_that_exits_does_not_pass(webpte):
    Path("train.py").write_text("import sys\nsys.exit(0)\n")
    status, printed = webpte("verify", "train.py:make")
    assert status == 1 and "sys.exit(0)" in printed


def test_run_takes_an_archives_arrays_by_the_names_of_the_inputs(webpte):
    np.savez("named.npz", inputs_1=X, inputs_0=X[:1])
    status, printed = webpte("run", "add é.pte", "named.npz")
    assert status == 1 and "nput 0" in printed


def test_run_refuses_an_array_that_is_named_for_another_input(webpte):
    np.save("inputs_1.npy", X)
    assert webpte("run", "add é.pte", "x.npy", "inputs_1.npy")[0] == 0
    status, printed = webpte("run", "add é.pte", "inputs_1.npy", "x.npy")
    assert status == 1 and "inputs_1 is the name of input 1, but is given as input 0" in printed


@pytest.mark.exports
def test_verify_takes_arrays_by_name_beside_arguments_that_are_no_tensors():
    import torch

    from webpte.verification.calls import calls_like

    class Difference(torch.nn.Module):
        def forward(self, a, factor, b):
            return a - factor * b

    _, call = calls_like(Difference(), (torch.ones(()), 3, torch.ones(())), None, [{"b": X[0, 1], "a": X[0, 2]}])
    assert call.args == (2, 3, 1)


def test_run_unpickles_nothing(webpte, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    np.save("trap.npy", np.array([Trap()]), allow_pickle=True)
    status, printed = webpte("run", "add é.pte", "trap.npy")
    assert status == 1 and "not a whole .npy or .npz file of numbers" in printed
    assert not (tmp_path / "unpickled").exists()


def test_inspect(webpte):
    status, printed = webpte("inspect", "add é.pte", "--dispatches")
    assert status == 0
    for text in ["method forward", "inputs_1 float32[2, 3]", "ops: 1 (add 1)", "dispatches: 1 (map 1)", "GPU bytes"]:
        assert text in printed


def test_doctor(webpte, browser, monkeypatch):
    status, printed = webpte("doctor")
    assert status == 0 and browser.version in printed and str(browser.adapter) in printed
    monkeypatch.setenv("WEBPTE_ENGINE", "chrome")
    monkeypatch.setenv("WEBPTE_CHROME", "/nowhere/chrome")
    status, printed = webpte("doctor", "--json")
    assert status == 1 and "playwright install" in json.loads(printed)[0]["detail"]


def test_verify_tells_a_mismatch_from_a_failure_to_run(webpte, tmp_path):
    np.save("right.npy", 11 * X)
    np.save("wrong.npy", 11.01 * X)
    command = ["verify", "add é.pte", "--inputs", "both.npz", "--expected"]
    assert webpte(*command, "right.npy", "--report", "out/r.html")[0] == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["r.html", "r.json", "r.md"]
    status, printed = webpte(*command, "wrong.npy", "--rtol", "0.01", "--baseline", "out/r.json")
    assert status == 3 and "1 of 1 case matches" in printed and "grew from" in printed
    assert webpte(*command, "absent.npy")[0] == 1


@pytest.mark.exports
@pytest.mark.parametrize("source", ["model.py:make", "model.pt2"])
def test_verify_exports_a_factory_or_a_saved_program(webpte, tmp_path, capsys, source):
    import torch

    (tmp_path / "model.py").write_text(FACTORY)
    exec(FACTORY, names := {})
    model, args, _, shapes = names["make"]()
    torch.export.save(torch.export.export(model, args, dynamic_shapes=shapes), "model.pt2")
    capsys.readouterr()
    np.save("seven.npy", np.ones((7, 3)))
    status, printed = webpte("verify", source, "--trust", "--inputs", "seven.npy", "--json")
    assert status == 0, printed
    assert [run[0]["shape"][0] for run in json.loads(printed)["cases"][0]["runs"]] == [3, 7, 2, 5, 9]
