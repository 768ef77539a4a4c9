"""An exported folder is never a mixture of two exports, and costs the user no file."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import webpte
from webpte.exporter.manifest import write_folder

pytestmark = pytest.mark.exports

OLD, NEW = ["model.pte", "config.json", "tokenizer.json"], ["model.pte", "config.json", "preprocessor_config.json"]


def export(folder, source, names):
    write_folder(folder, dict.fromkeys(names, source.encode()), {"source": source})


def assert_whole(folder):
    manifest = json.loads((folder / "webpte.json").read_bytes())
    found = {path.name: path.read_text() for path in folder.iterdir() if path.name != "webpte.json"}
    assert found == dict.fromkeys(manifest["files"], manifest["source"])


@pytest.mark.parametrize("earlier", [True, False], ids=["again", "first"])
def test_an_interruption_at_any_step_leaves_a_whole_folder_or_no_model(tmp_path, monkeypatch, earlier):
    def interruptible(function):
        def step(path, *args, **options):
            if path.suffix != ".lock" and next(steps) == stop:
                raise KeyboardInterrupt
            return function(path, *args, **options)

        return step

    for stop in itertools.count():
        folder, steps = tmp_path / str(stop), itertools.count()
        if earlier:
            export(folder, "old", OLD)
        try:
            with monkeypatch.context() as patch:
                for name in ("write_bytes", "unlink", "replace"):
                    patch.setattr(Path, name, interruptible(getattr(Path, name)))
                export(folder, "new", NEW)
            break
        except KeyboardInterrupt:
            if (folder / "model.pte").exists():
                assert_whole(folder)
        export(folder, "last", OLD)
        assert_whole(folder)
    assert stop >= 8


def test_several_writers_leave_one_export(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            list(pool.map(lambda n: export(tmp_path, str(n), [OLD, NEW][n % 2]), range(4)))
            assert_whole(tmp_path)


def test_a_file_that_the_manifest_does_not_list_is_kept(tmp_path):
    export(tmp_path, "old", OLD)
    (tmp_path / "preprocessor_config.json").write_text("mine")
    with pytest.raises(webpte.Error, match=r"preprocessor_config\.json that no export wrote"):
        export(tmp_path, "new", NEW)
    assert [(tmp_path / name).read_text() for name in NEW] == ["old", "old", "mine"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1, "files": [],}', "line 1 column"),
        ('{"version": "1", "files": []}', "its version is '1', not 1"),
        ('{"version": 1}', "it lacks 'files'"),
        ('{"version": 1, "files": ["../mine"]}', "'../mine' is no file of this folder"),
    ],
)
def test_an_edited_manifest_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "webpte.json").write_text(text)
    with pytest.raises(webpte.Error, match=cause):
        export(tmp_path, "new", NEW)
