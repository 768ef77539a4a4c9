"""`webpte bundle`, and the site that it writes."""

import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from examples import ROOT
from small_models import stored_model

import webpte.bundle
from webpte.cli import main
from webpte.files import write_atomically


@pytest.fixture
def bundle(store, host):
    def run(model, *options):
        return main(["bundle", str(stored_model(store, model).pte), "-o", str(host.folder), *options])

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def bundled_model(folder):
    files = contents(folder)
    parts = json.loads(files["webpte-bundle.json"])["sources"]["model.pte"]
    assert {name for name in files if "part" in name} == set(parts)
    return b"".join(files[name] for name in parts)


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


def test_a_visitors_cache_drops_the_parts_of_earlier_models(bundle, host, page):
    cached = """async () => (await (await caches.open((await caches.keys())[0])).keys()).map(({ url }) => url)"""
    for model in ("lookup", "affine"):
        bundle(model)
        page.goto(host.url)
        page.get_by_text("forward(").wait_for()
        assert [url.rpartition("/")[2] for url in page.evaluate(cached)] == [p.name for p in host.folder.glob("part-*")]


def test_a_page_without_its_manifest_says_so(bundle, host, page):
    bundle("affine")
    (host.folder / "webpte-bundle.json").unlink()
    page.goto(host.url)
    page.get_by_text("webpte-bundle.json is missing").wait_for()


def test_several_writers_leave_one_model(bundle, host, store):
    names = ["rows", "affine", "lookup", "rows"]
    models = [stored_model(store, name).pte.read_bytes() for name in names]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            assert list(pool.map(lambda name: bundle(name, "--part-size", "0.01"), names)) == [0] * 4
            assert bundled_model(host.folder) in models


def test_an_interruption_at_any_step_leaves_the_site_as_it_was(bundle, host, monkeypatch):
    def interruptible(path, content):
        if next(steps) == stop:
            raise KeyboardInterrupt
        write_atomically(path, content)

    bundle("affine")
    before = contents(host.folder)
    monkeypatch.setattr(webpte.bundle, "write_atomically", interruptible)
    for stop in range(4):  # noqa: B007
        steps = itertools.count()
        assert bundle("rows", "--part-size", "0.05") == 130
        assert contents(host.folder) == before


def test_an_export_during_the_bundling_is_not_mixed_in(store, host, tmp_path, monkeypatch):
    def write(path, content):
        write_atomically(model, bytes(len(first)))
        write_atomically(path, content)

    model, first = tmp_path / "model.pte", stored_model(store, "rows").pte.read_bytes()
    model.write_bytes(first)
    monkeypatch.setattr(webpte.bundle, "write_atomically", write)
    assert main(["bundle", str(model), "-o", str(host.folder), "--part-size", "0.05"]) == 0
    assert bundled_model(host.folder) == first


@pytest.mark.parametrize("suffix", [".pte", ".ptd"])
def test_a_truncated_file_is_refused(tmp_path, capsys, suffix):
    pte, ptd = (shutil.copy(ROOT / f"web/test/files/external-vulkan{each}", tmp_path) for each in (".pte", ".ptd"))
    cut = tmp_path / f"external-vulkan{suffix}"
    cut.write_bytes(cut.read_bytes()[:-1])
    assert main(["bundle", pte, "--data", ptd, "-o", str(tmp_path / "site")]) == 1
    assert f"{cut} is truncated" in capsys.readouterr().err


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
