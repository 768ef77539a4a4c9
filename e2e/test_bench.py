"""`webpte bench`, and the benchmark's own checks. `make bench BENCH=smoke` tries it with the peer."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from samples import sample

from bench.store import ROOT, VERSION
from webpte.cli import main


def test_bench_times_a_file_and_its_kernels(store, capsys):
    assert main(["bench", str(sample(store, "scale").pte), "--shape", "5x3", "--repeats", "3", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["inputs"] == ["float32[5, 3]"]
    assert result["ms"]["runs"] == 3 and 0 < result["ms"]["p10"] <= result["ms"]["median"] <= result["ms"]["p90"]
    [dispatch] = result["profile"]
    assert dispatch["shape"] == [5, 3] and {"mul", "add"} <= set(dispatch["ops"]) and dispatch["ms"] > 0


def test_bench_takes_input_files(store, tmp_path, capsys):
    np.save(tmp_path / "ids.npy", [3, 0])
    assert main(["bench", str(sample(store, "lookup").pte), str(tmp_path / "ids.npy"), "--repeats", "1"]) == 0
    printed = capsys.readouterr().out
    assert "forward(int64[2])" in printed and "embedding" in printed


def test_bench_refuses_shapes_that_fit_no_inputs(store, capsys):
    assert main(["bench", str(sample(store, "add").pte), *["--shape=2x3"] * 3]) == 1
    assert "takes 2 tensors" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("node"), reason="Node builds the benchmark's page")
def test_a_wrong_output_gets_no_time_and_costs_no_other_workload_its_own(store, tmp_path):
    def case(x, y):
        inputs = [{"shape": [2, 3], "integer": False, "block": [x]}]
        return {"inputs": inputs, "golden": {"length": 6, "indices": [0, 5], "values": [y, y]}}

    # The model is 2x + 1. What "stale" expects of its second case is the first one's result.
    for position, (name, second) in enumerate({"stale": case(2, 3), "right": case(2, 5)}.items()):
        manifest = {"version": VERSION, "name": name, "group": "test", "position": position, "measure": "latency"}
        manifest |= {"precision": "f32", "tolerance": 1e-4, "bounds": None, "forms": [], "cases": [case(1, 3), second]}
        (tmp_path / name).mkdir()
        (tmp_path / name / "workload.json").write_text(json.dumps(manifest))
        shutil.copy(sample(store, "scale").pte, tmp_path / name / "model.pte")
    subprocess.run(["node", "bench/build.mjs"], cwd=ROOT, check=True)
    options = ["--cache", tmp_path, "--json", tmp_path / "out.json", "--repeats=3", "--identical=4", "--jobs=2"]
    done = subprocess.run([sys.executable, "-m", "bench.run", *options], cwd=ROOT, capture_output=True, text=True)

    assert done.returncode == 1 and "FAILED stale, webpte: Error: wrong output" in done.stdout, done.stderr
    stale, right = json.loads((tmp_path / "out.json").read_text())["results"]
    assert stale["entries"] == [] and right["failures"] == {}
    [entry] = right["entries"]
    assert entry["ms"]["run"]["webpte"]["runs"] == 3 and entry["identical"] == {"runs": 4, "differing": 0}
