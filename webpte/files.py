import os
import secrets
from pathlib import Path

from webpte.errors import Error

StrPath = str | os.PathLike[str]


def write_atomically(path: StrPath, content: bytes) -> None:
    """Readers see the old file or the new one, never a part, even with two writers at once."""
    target = Path(path)
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"Cannot write {target}: {error.strerror}.", "io") from error


def read_bytes(path: StrPath, most: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(most)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.", "io") from error
