"""`webpte bundle`, and the site that it writes."""

import json
import shutil

import pytest
from examples import ROOT
from small_models import stored_model

from webpte.cli import main


@pytest.fixture
def bundle(store, host):
    def run(model, *options):
        return main(["bundle", str(stored_model(store, model).pte), "-o", str(host.folder), *options])

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_model_in_parts_runs_from_a_sub_path(bundle, host, page):
    assert bundle("lookup", "--part-size", "0.001") == 0
    sizes = [path.stat().st_size for path in host.folder.glob("part-*")]
    assert len(sizes) > 1 and max(sizes) == 1000
    page.goto(host.url)
    page.get_by_role("button", name="Run").click()
    assert page.get_by_text("Ran on").inner_text().endswith("float32[2]: 3.0000, 3.0000")


def test_an_exported_folder_with_external_weights(host, page, tmp_path):
    samples, export = ROOT / "web/test/files", tmp_path / "export"
    export.mkdir()
    shutil.copy(samples / "external-portable.pte", export / "model.pte")
    (export / "webpte.json").write_text(json.dumps({"version": 1, "task": "encoder", "files": ["config.json"]}))
    (export / "config.json").write_text("{}")
    (export / "private.txt").write_text("not listed")
    assert main(["bundle", str(export), "--data", str(samples / "external-portable.ptd"), "-o", str(host.folder)]) == 0
    files = contents(host.folder)
    assert b"{}" in files.values() and b"not listed" not in files.values()
    page.goto(host.url)
    page.get_by_role("button", name="Run").click()
    assert "float32[2, " in page.get_by_text("Ran on").inner_text()


def test_bundling_again_keeps_the_users_files_and_drops_old_parts(bundle, host):
    bundle("rows", "--part-size", "0.05")
    mine = {"index.html": b"edited", "notes.txt": b"mine"}
    for name, content in mine.items():
        (host.folder / name).write_bytes(content)
    for _ in range(2):
        assert bundle("affine") == 0
    files = contents(host.folder)
    assert mine.items() <= files.items()
    assert [name for name in files if "part" in name] == json.loads(files["webpte-bundle.json"])["sources"]["model.pte"]


@pytest.mark.parametrize("name", ["index.html", "main.js", "webpte.js", "webpte-bundle.json"])
def test_another_file_in_the_way_stops_it_before_it_writes(bundle, host, capsys, name):
    (host.folder / name).write_bytes(b"mine")
    assert bundle("affine") == 1
    assert name in capsys.readouterr().err
    assert contents(host.folder) == {name: b"mine"}


def test_a_manifest_that_names_a_file_elsewhere_is_refused(bundle, host):
    bundle("affine")
    outside = host.folder.parent / "webpte.js"
    outside.write_bytes((host.folder / "webpte.js").read_bytes())
    manifest = host.folder / "webpte-bundle.json"
    manifest.write_text(manifest.read_text().replace('"webpte.js"', '"../webpte.js"'))
    assert bundle("affine") == 1
    assert outside.exists()


@pytest.mark.parametrize(
    ("content", "message"), [(b"<html>", "is not an ExecuTorch .pte file"), (None, "No such file")]
)
def test_a_wrong_model_is_named(tmp_path, capsys, content, message):
    if content:
        (tmp_path / "é m.pte").write_bytes(content)
    assert main(["bundle", str(tmp_path / "é m.pte"), "-o", str(tmp_path / "site")]) == 1
    error = capsys.readouterr().err
    assert "é m.pte" in error and message in error
    assert not (tmp_path / "site").exists()
