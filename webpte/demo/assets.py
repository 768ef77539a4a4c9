"""What the demo's views need, made on first use. `python -m webpte.demo.assets NAME FOLDER` makes one."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from webpte.errors import Error

# What the server looks for in this process's output.
STAGE, FAILURE = "webpte stage: ", "webpte failure: "

PYODIDE = "pyodide@314.0.8"
NUMPY = ["numpy>=2.4,<3", "--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14"]

_HERE = Path(__file__).resolve().parent
# A wheel carries the tests' table of op cases.
_TABLES = _HERE / "tables" if (_HERE / "tables").is_dir() else _HERE.parents[1] / "e2e"


def _announce(stage: str) -> None:
    print(f"\n{STAGE}{stage}", flush=True)


def _export(source: str, quantize: str | None, folder: Path) -> None:
    from webpte.exporter import export_pretrained

    _announce(f"Downloading {source}")
    export_pretrained(
        source, folder, quantize=quantize, progress=lambda stage: _announce(stage.replace(str(folder), "the files"))
    )


def _fetch_pyodide(folder: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise Error("Pyodide comes from npm, which is not on PATH. Install Node.js.")
    with TemporaryDirectory(dir=folder) as scratch:
        _announce("Downloading Pyodide from npm")
        _call([npm, "pack", PYODIDE, "--pack-destination", scratch, "--fetch-retries=0", "--loglevel=error"], scratch)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            for member in archive:
                if content := archive.extractfile(member):
                    (folder / Path(member.name).name).write_bytes(content.read())
    _announce("Downloading NumPy from PyPI")
    _call([sys.executable, "-m", "pip", "download", *NUMPY, "--only-binary=:all:", "--no-deps", "--quiet"], folder)


def _call(command: list[str], folder: str | Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise Error(done.stderr.strip()[-400:])


def _export_cases(folder: Path) -> None:
    from webpte.exporter.cases import CaseStore
    from webpte.exporter.extras import require_executorch

    require_executorch()
    sys.path.insert(0, str(_TABLES))
    build, cases = import_module("table").build, import_module("test_ops").CASES
    store = CaseStore(os.environ.get("WEBPTE_CASES", folder))
    index = []
    for position, case in enumerate(cases):
        _announce(f"Exporting {case.name}\n{100 * position // len(cases)}%|")
        stored = store.get(f"{case.name}-portable", build, case, "portable").pte.parent
        if store.root != folder:
            shutil.copytree(stored, folder / stored.name)
        index.append({"name": case.name, "folder": stored.name, "tolerance": case.tolerance and asdict(case.tolerance)})
    (folder / "index.json").write_text(json.dumps(index))


@dataclass(frozen=True)
class Asset:
    offer: str  # what the visitor agrees to
    make: Callable[[Path], None]
    cure: str


def _model(source: str, megabytes: int, quantize: str | None = None) -> Asset:
    return Asset(
        f"The first use downloads {source} ({megabytes} MB) from Hugging Face, and exports it on this machine.",
        partial(_export, source, quantize),
        "Check that this machine can reach Hugging Face, and that webpte is installed with its `demo` extra.",
    )


ASSETS = {
    "classifier": _model("microsoft/resnet-50", 100),
    "encoder": _model("sentence-transformers/all-MiniLM-L6-v2", 90),
    "chat": _model("HuggingFaceTB/SmolLM2-135M-Instruct", 270, "int8"),
    "speech": _model("openai/whisper-tiny", 150),
    "pyodide": Asset(
        "The first use downloads Pyodide from npm and NumPy from PyPI (12 MB). They are then served from this machine.",
        _fetch_pyodide,
        "Check that `npm` and `pip` can download packages on this machine.",
    ),
    "cases": Asset(
        "The first use exports the cases on this machine, which takes a minute or two.",
        _export_cases,
        "Check that webpte is installed with its `demo` extra.",
    ),
}

if __name__ == "__main__":
    try:
        ASSETS[sys.argv[1]].make(Path(sys.argv[2]).absolute())
    except (Error, OSError, ImportError) as error:
        sys.exit(f"\n{FAILURE}{' '.join(str(error).split())}")
