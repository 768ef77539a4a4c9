"""Folders with a manifest that lists their files. Only listed files are ever replaced or removed."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from webpte.errors import Error
from webpte.files import read_bytes, sole_writer

MANIFEST = "webpte.json"
VERSION = 1
_MODEL = "model.pte"


def read_manifest(path: Path, listing: str) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads(read_bytes(path))
        if manifest["version"] != VERSION:
            raise ValueError(f"its version is {manifest['version']!r}, not {VERSION}")
        # Such a name would publish, or delete, some other file.
        if strays := [name for name in manifest[listing] if Path(name).name != name or name in ("", "..")]:
            raise ValueError(f"{strays[0]!r} is no file of this folder")
    except (ValueError, KeyError, TypeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Error(f"{path} is not as this version of webpte writes it: {cause}.", "bad-file") from error
    return manifest


def replaceable_files(folder: Path, names: Iterable[str]) -> list[str]:
    """What an earlier export wrote. Any other file of these names is refused: the folder may be the checkpoint's."""
    if folder.exists() and not folder.is_dir():
        raise Error(f"{folder} is a file, and a pretrained model is exported as a folder.", "io")
    listed: list[str] = read_manifest(folder / MANIFEST, "files")["files"] if (folder / MANIFEST).exists() else []
    for name in names:
        if name not in listed and os.path.lexists(folder / name):
            raise Error(f"{folder} holds a {name} that no export wrote. Choose another folder.", "io")
    return listed


def write_folder(folder: Path, files: Mapping[str, bytes], fields: Mapping[str, Any]) -> None:
    """The model goes first and comes last, so a folder that has one is whole, and all of one export."""
    manifest = json.dumps({"version": VERSION, **fields, "files": [*files]}).encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as staged:
            for name, content in {MANIFEST: manifest, **files}.items():
                Path(staged, name).write_bytes(content)
            with sole_writer(folder):
                for name in sorted(replaceable_files(folder, files), key=_MODEL.__ne__):
                    (folder / name).unlink(missing_ok=True)
                for name in sorted([MANIFEST, *files], key=_MODEL.__eq__):
                    Path(staged, name).replace(folder / name)
    except OSError as error:
        raise Error(f"Cannot write {folder}: {error.strerror}.", "io") from error
