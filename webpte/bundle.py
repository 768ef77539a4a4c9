"""A folder for any static host: the runtime, a model in parts, and a page to start from."""

import hashlib
import json
import os
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from webpte.errors import Error
from webpte.exporter.manifest import MANIFEST as EXPORT_MANIFEST
from webpte.exporter.manifest import VERSION, read_manifest
from webpte.files import sole_writer, write_atomically
from webpte.pyodide import build_wheel
from webpte.server import STATIC

MANIFEST = "webpte-bundle.json"
_PAGE = {"index.html": "starter.html", "main.js": "starter.js"}  # the user's to edit
# The identifier, the extended header's tag, and where that gives the start and the size of the weights.
_HEADERS = {".pte": (b"ET", b"eh00", 24), ".ptd": (b"FT", b"FH01", 32)}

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
        with ExitStack() as opened:  # once, so that an export which replaces a file meanwhile changes no part
            files = {name: opened.enter_context(path.open("rb")) for name, path in sources.items()}
            for name, file in files.items():
                _check_whole(file, Path(name).suffix)
            parts = {name: _parts(file, part_bytes) for name, file in files.items()}
            for each in parts.values():
                readers |= each
            names = {name: [*each] for name, each in parts.items()}
            with sole_writer(site):
                _update(site, readers, {"version": VERSION, "generates": generates, "sources": names})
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
    return sources | weights, generates


def _check_whole(file: BinaryIO, kind: str) -> None:
    """As far as the header tells: a wrong file would otherwise replace a site that works."""
    if kind not in _HEADERS:
        return
    mark, tag, position = _HEADERS[kind]
    head = _read(file, 0, 48).ljust(48, b"\0")
    if head[4:6] != mark:
        raise Error(f"{file.name} is not an ExecuTorch {kind} file. `webpte inspect` says what it is.", "bad-file")
    # The header of an older .pte ends before the size.
    has_size = head[8:12] == tag and 8 + int.from_bytes(head[12:16], "little") >= position + 16
    needed = sum(struct.unpack_from("<QQ", head, position)) if has_size else 0
    if (size := file.seek(0, os.SEEK_END)) < needed:
        raise Error(f"{file.name} is truncated: it has {size} of {needed} bytes. Export or copy it again.", "bad-file")


def _read(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _digest(path: Path) -> str | None:
    if not path.is_file() or path.is_symlink():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parts(file: BinaryIO, part_bytes: int) -> dict[str, Reader]:
    """Named by content, so that no cache can mix the parts of two versions."""
    readers = [partial(_read, file, offset, part_bytes) for offset in range(0, file.seek(0, os.SEEK_END), part_bytes)]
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
    written = json.dumps(manifest | {"written": digests}, indent=1).encode()
    try:
        for name, read in reversed(readers.items()):  # the parts first, which change nothing until they are listed
            if name not in edited_page and found.get(name) != digests[name]:
                write_atomically(site / name, read())
        write_atomically(site / MANIFEST, written)
    finally:
        if _digest(site / MANIFEST) != hashlib.sha256(written).hexdigest():  # no later bundle would know of these
            for name in digests.keys() - found.keys():
                (site / name).unlink(missing_ok=True)
    for name in found.keys() - digests.keys() - foreign:
        (site / name).unlink()
