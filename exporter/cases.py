"""Exported programs with their inputs and goldens, kept on disk. Reading them needs only NumPy."""

import json
import math
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from webpte.errors import Error
from webpte.exporter.fingerprint import fingerprint
from webpte.exporter.program import Program
from webpte.files import StrPath

VERSION = 1  # of a case's layout, which users' saved cases have too
# Part of every key. Raise it when the exporter writes something else for the same model.
REVISION = 2


@dataclass(frozen=True)
class Noise:
    """How far PyTorch's own result, computed in `dtype`, is from a golden."""

    dtype: str
    l2: float
    absolute: float

    def __post_init__(self) -> None:
        """A case's file may hold anything, and an infinite error would excuse every answer."""
        if self.dtype not in ("float32", "float16", "bfloat16") or not all(
            0 <= error < math.inf for error in (self.l2, self.absolute)
        ):
            raise ValueError(f"{self} is no rounding error")


@dataclass(frozen=True)
class Run:
    """One call of a method. Values are arrays or Python scalars, and expected floats are float64."""

    inputs: list[Any]
    expected: list[Any]
    dtypes: list[str | None]  # torch's name for the dtype of each output, or None where it is no tensor
    method: str = "forward"
    noise: list[Noise | None] = field(default_factory=list)  # for each output, where it is known


@dataclass(frozen=True)
class StoredCase:
    pte: Path
    data: list[Path]
    runs: list[Run]  # in order: a run may depend on state that those before it left


class CaseStore:
    """A folder with one subfolder for each case, named by a hash of the code and the values that built it."""

    def __init__(self, root: StrPath) -> None:
        self.root = Path(root)
        self.used: set[Path] = set()
        self._executorch = next((found.version for found in distributions(name="executorch")), None)

    def get(self, name: str, build: Callable[..., tuple[Program, Sequence[Run]]], *args: Any) -> StoredCase:
        """The result of `build(*args)`, which is called only if the store lacks it."""
        stem = f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:80]}.{fingerprint([REVISION, name, build, args])[:20]}"
        # Where ExecuTorch isn't installed, the export of any version will do.
        folder = max(self.root.glob(f"{stem}.et{self._executorch or '*'}"), default=None)
        if folder is None:
            if self._executorch is None:
                raise Error(f"{self.root} lacks the case {stem}, and executorch is not there to export it.", "export")
            folder = self.root / f"{stem}.et{self._executorch}"
            write_case(folder, *build(*args))
        self.used.add(folder)
        return read_case(folder)


def write_case(folder: Path, program: Program, runs: Sequence[Run]) -> None:
    """The folder appears whole or not at all. Of two writers, the first to finish wins."""
    arrays: dict[str, Any] = {}

    def pack(value: Any) -> dict[str, Any]:
        if not isinstance(value, np.ndarray):
            return {"value": value}
        key = str(len(arrays))
        arrays[key] = value
        return {"array": key}

    def describe(run: Run) -> dict[str, Any]:
        values = {"inputs": [*map(pack, run.inputs)], "expected": [*map(pack, run.expected)]}
        return vars(run) | values | {"noise": [noise and asdict(noise) for noise in run.noise]}

    described = [*map(describe, runs)]
    manifest = {"version": VERSION, "data": list(program.data), "runs": described}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
            partial = Path(scratch, "case")
            program.save(partial / "model.pte")
            np.savez(partial / "tensors.npz", **arrays)
            (partial / "case.json").write_text(json.dumps(manifest))
            partial.rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise Error(f"Cannot write {folder}: {error.strerror}.", "io") from error


def read_case(folder: Path) -> StoredCase:
    try:
        manifest = json.loads((folder / "case.json").read_bytes())
        if manifest["version"] != VERSION:
            raise ValueError(f"it has version {manifest['version']!r}, and this webpte reads version {VERSION}")
        with np.load(folder / "tensors.npz", allow_pickle=False) as arrays:

            def unpack(values: list[dict[str, Any]]) -> list[Any]:
                return [arrays[value["array"]] if "array" in value else value["value"] for value in values]

            def restore(run: dict[str, Any]) -> Run:
                noise = [fields and Noise(**fields) for fields in run.get("noise", ())]
                return Run(unpack(run["inputs"]), unpack(run["expected"]), run["dtypes"], run["method"], noise)

            runs = [*map(restore, manifest["runs"])]
        return StoredCase(folder / "model.pte", [folder / Path(name).name for name in manifest["data"]], runs)
    except Exception as error:  # a damaged archive raises those of zlib, zipfile and tokenize
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Error(f"Cannot read the case {folder}: {cause}. Delete it to export it again.", "bad-file") from error
