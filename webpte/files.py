import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webpte.errors import Error

StrPath = str | os.PathLike[str]


def write_atomically(path: StrPath, content: bytes) -> None:
    """Readers see the old file or the new one, never a part, even with two writers at once."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
            Path(path).write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.", "io") from error


def _replace(target: Path, content: bytes) -> None:
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        partial.touch()
        if target.exists():  # a private file stays private
            partial.chmod(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)
        partial.write_bytes(content)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """For changes to several files of a folder, which two writers must not interleave."""
    from filelock import SoftFileLock, Timeout

    lock = folder / ".webpte.lock"
    try:
        with SoftFileLock(lock, timeout=10):
            yield
    except Timeout as error:
        raise Error(f"Another command is writing {folder}. If none is, delete {lock}.", "io") from error


def read_bytes(path: StrPath, most: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(most)
    except OSError as error:
        raise Error(f"Cannot read {path}: {error.strerror}.", "io") from error
