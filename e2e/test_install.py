"""A wheel, and the last commit by its git URL, each install into a new environment: `make test-install`."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from samples import sample

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[1]


def call(*command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_webpte_runs_a_model(store, tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, folder=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    programs = tmp_path / "env" / "bin"
    call(programs / "pip", "install", "--quiet", requirement, folder=tmp_path)

    stored = sample(store, "add")
    np.savez(tmp_path / "inputs.npz", *stored.runs[0].inputs)
    (output,) = json.loads(call(programs / "webpte", "run", stored.pte, "inputs.npz", "--json", folder=tmp_path))[
        "outputs"
    ]
    np.testing.assert_allclose(output["data"], stored.runs[0].expected[0].ravel(), atol=1e-6)
    call(programs / "webpte", "verify", stored.pte.parent, "--report", "report.html", folder=tmp_path)
    assert "Passed" in (tmp_path / "report.md").read_text()
