"""A folder for any static host: the runtime, a model in parts, and a page to start from."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from webpte.errors import Error
from webpte.exporter.manifest import MANIFEST as EXPORT_MANIFEST
from webpte.exporter.manifest import VERSION, read_manifest
from webpte.files import write_atomically
from webpte.pyodide import build_wheel
from webpte.server import STATIC

MANIFEST = "webpte-bundle.json"
_PAGE = {"index.html": "starter.html", "main.js": "starter.js"}  # the user's to edit

Reader = Callable[[], bytes]


def write_bundle(model: Path, site: Path, data: Sequence[Path], part_bytes: int, *, pyodide: bool) -> list[str]:
    """Bundle a .pte file, or a folder from `webpte export`, and return the names of the site's files.

    Only files that an earlier bundle wrote, and that are unchanged since, are replaced or removed.
    """
    try:
        sources, generates = _sources(model, data)
        readers: dict[str, Reader] = {name: (STATIC / built).read_bytes for name, built in _PAGE.items()}
        readers |= {name: (STATIC / name).read_bytes for name in ["webpte.js", *["generate.js"] * generates]}
        if pyodide:
            wheel_name, wheel = build_wheel()
            readers[wheel_name] = lambda: wheel
        parts = {name: _parts(path, part_bytes) for name, path in sources.items()}
        for each in parts.values():
            readers |= each
        manifest = {"version": VERSION, "generates": generates, "sources": {n: [*each] for n, each in parts.items()}}
        _update(site, readers, manifest)
    except OSError as error:
        raise Error(f"Cannot use {error.filename}: {error.strerror}.", "io") from error
    return [*readers, MANIFEST]


def _sources(model: Path, data: Sequence[Path]) -> tuple[dict[str, Path], bool]:
    """The model's files, under the names that the page knows them by, and whether it generates text."""
    sources, generates = {"model.pte": model}, False
    if model.is_dir():
        exported = read_manifest(model / EXPORT_MANIFEST, "files")
        sources = {name: model / name for name in ["model.pte", *exported["files"], EXPORT_MANIFEST]}
        generates = "generation" in exported
    weights = {f"data-{position}.ptd": path for position, path in enumerate(data)}
    for path, kind, mark in [(sources["model.pte"], ".pte", b"ET"), *((path, ".ptd", b"FT") for path in data)]:
        if _read(path, 4, 2) != mark:
            raise Error(f"{path} is not an ExecuTorch {kind} file. `webpte inspect` says what it is.", "bad-file")
    return sources | weights, generates


def _read(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def _digest(path: Path) -> str | None:
    if not path.is_file() or path.is_symlink():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parts(path: Path, part_bytes: int) -> dict[str, Reader]:
    """Named by content, so that no cache can mix the parts of two versions."""
    readers = [partial(_read, path, offset, part_bytes) for offset in range(0, path.stat().st_size, part_bytes)]
    return {f"part-{n}-{hashlib.sha256(read()).hexdigest()[:16]}.bin": read for n, read in enumerate(readers)}


def _update(site: Path, readers: dict[str, Reader], manifest: dict[str, Any]) -> None:
    earlier = dict(read_manifest(site / MANIFEST, "written")["written"]) if (site / MANIFEST).exists() else {}
    digests = {name: hashlib.sha256(read()).hexdigest() for name, read in readers.items()}
    found = {name: _digest(site / name) for name in digests | earlier if os.path.lexists(site / name)}
    foreign = {
        name for name, digest in found.items() if not digest or digest not in (earlier.get(name), digests.get(name))
    }
    edited_page = foreign & _PAGE.keys() & earlier.keys()
    if clashes := sorted(foreign & digests.keys() - edited_page):
        raise Error(f"{site} already holds {', '.join(clashes)}. Move that away, or choose another folder.", "io")
    for name, read in readers.items():
        if name not in edited_page and found.get(name) != digests[name]:
            write_atomically(site / name, read())
    write_atomically(site / MANIFEST, json.dumps(manifest | {"written": digests}, indent=1).encode())
    for name in found.keys() - digests.keys() - foreign:
        (site / name).unlink()
