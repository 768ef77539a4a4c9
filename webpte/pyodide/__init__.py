"""The small wheel that gives Python in a page, under Pyodide, the same model interface."""

import base64
import hashlib
import io
import zipfile
from pathlib import Path

from webpte.server import STATIC

_HERE = Path(__file__).parent
_SHARED = ["errors.py", "model.py", "tensors.py", "wire.py", "py.typed"]


def runtime_version() -> str:
    return (STATIC / "version.txt").read_text()


def build_wheel() -> tuple[str, bytes]:
    """Its file name and bytes. It holds the runtime, and the very modules that `Browser` passes tensors through."""
    sources = {"__init__.py": _HERE / "page.py"} | {name: _HERE.parent / name for name in _SHARED}
    sources |= {name: STATIC / name for name in ("webpte.js", "calls.js")}
    files = {f"webpte/{name}": path.read_bytes() for name, path in sources.items()}
    release = runtime_version()
    info = f"webpte-{release}.dist-info"
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: webpte\nVersion: {release}\nRequires-Dist: numpy\n".encode()
    )
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: webpte\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    records = [f"{name},sha256={_digest(content)},{len(content)}\n" for name, content in files.items()]
    files[f"{info}/RECORD"] = "".join([*records, f"{info}/RECORD,,\n"]).encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated, so that builds are equal
    return f"webpte-{release}-py3-none-any.whl", archive.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
