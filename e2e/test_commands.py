"""`webpte run`, `inspect`, `doctor` and `verify`."""

import json
import shutil

import numpy as np
import pytest
from samples import sample

from webpte.cli import main

X = np.arange(6.0).reshape(2, 3)

FACTORY = """
import torch

def make():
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
        return status, "".join(capsys.readouterr())

    return run


def test_run(webpte):
    status, printed = webpte("run", "add é.pte", "both.npz", "--json", "-o", "out put.npz")
    assert status == 0
    assert json.loads(printed)["outputs"] == [{"dtype": "float32", "shape": [2, 3], "data": [0, 11, 22, 33, 44, 55]}]
    np.testing.assert_array_equal(np.load("out put.npz")["output_0"], 11 * X)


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
def test_verify_exports_a_factory_or_a_saved_program(webpte, tmp_path, source):
    import torch

    (tmp_path / "model.py").write_text(FACTORY)
    exec(FACTORY, names := {})
    model, args, _, shapes = names["make"]()
    torch.export.save(torch.export.export(model, args, dynamic_shapes=shapes), "model.pt2")
    np.save("seven.npy", np.ones((7, 3)))
    status, printed = webpte("verify", source, "--trust", "--inputs", "seven.npy", "--json")
    assert status == 0, printed
    assert [run[0]["shape"][0] for run in json.loads(printed)["cases"][0]["runs"]] == [3, 7, 2, 5, 9]
