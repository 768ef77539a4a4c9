"""Cases are built once, keyed by what builds them, and never read half-written."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import pytest

import webpte
from webpte.exporter.cases import CaseStore, Noise, Run, read_case, write_case
from webpte.files import write_atomically

pytestmark = pytest.mark.exports  # a store is written only where ExecuTorch is

BUILDER = """
import sys
import webpte
from webpte.exporter.cases import CaseStore

def content():
    return b"{content}"

def build():
    print("built")
    return webpte.Program(content()), []

store = CaseStore("store")
{before}
print(store.get("case", build).pte.read_text())
assert not {{"torch", "executorch"}} & set(sys.modules)
"""


def build(value):
    run = Run([np.arange(3), 2.5, None], [np.full(2, value, float)], ["float32"], "step", [Noise("float32", 1, 2)])
    return webpte.Program(b"program", {"weights.ptd": b"data"}), [run]


def test_a_case_comes_back_as_it_was_built(tmp_path):
    case = CaseStore(tmp_path).get("a/b", build, 0.1)
    assert [path.read_bytes() for path in (case.pte, *case.data)] == [b"program", b"data"]
    np.testing.assert_equal(vars(case.runs[0]), vars(build(0.1)[1][0]))
    assert CaseStore(tmp_path).get("a/b", build, 0.2).runs[0].expected[0][0] == 0.2


def test_a_case_is_built_again_only_when_the_code_that_it_reaches_changes(tmp_path):
    def run(content, before="", comment=""):
        (tmp_path / "builder.py").write_text(comment + BUILDER.format(content=content, before=before))
        environment = os.environ | {"PYTHONPATH": str(Path(webpte.__file__).parents[1])}
        return subprocess.check_output([sys.executable, "builder.py"], cwd=tmp_path, env=environment, text=True).split()

    assert run("one") == ["built", "one"]
    assert run("one", comment="# moved down\n") == ["one"]
    assert run("two") == ["built", "two"]
    assert run("two", before="store._executorch = None") == ["two"]


def test_two_writers_leave_one_whole_case(tmp_path):
    barrier = Barrier(4)

    def write(value):
        barrier.wait()
        write_case(tmp_path / "case", *build(value))
        write_atomically(tmp_path / "file", bytes([value]) * 1_000_000)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case", "file"]
    assert read_case(tmp_path / "case").runs[0].expected[0][0] in range(4)
    assert len(set(content := (tmp_path / "file").read_bytes())) == 1 and len(content) == 1_000_000


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def interrupt(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    (tmp_path / "model.pte").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", interrupt)
    with pytest.raises(KeyboardInterrupt):
        webpte.Program(b"new").save(tmp_path / "model.pte")
    with pytest.raises(KeyboardInterrupt):
        write_case(tmp_path / "case", *build(1))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("model.pte", "old")]


@pytest.mark.parametrize("name", ["case.json", "tensors.npz"])
def test_a_damaged_case_is_an_error(tmp_path, name):
    write_case(tmp_path / "case", *build(1))
    os.truncate(tmp_path / "case" / name, 40)
    with pytest.raises(webpte.Error, match="Cannot read the case"):
        read_case(tmp_path / "case")


def test_a_case_that_an_editor_saved_with_a_byte_order_mark_opens(tmp_path):
    write_case(tmp_path / "case", *build(1))
    manifest = tmp_path / "case" / "case.json"
    manifest.write_text(manifest.read_text(), "utf-8-sig")
    assert read_case(tmp_path / "case").runs[0].method == "step"
