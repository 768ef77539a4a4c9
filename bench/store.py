"""The prepared workloads on disk: a folder each, with `workload.json`, `model.pte` and the peer's ONNX files."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache" / "bench"
PAGE = ROOT / "bench" / "dist"
#: Of the manifests and of the results.
VERSION = 1

Json = dict[str, Any]


def read_all(cache: Path) -> dict[str, Json]:
    """The manifests of the finished workloads, by name."""
    manifests = [json.loads(path.read_text()) for path in cache.glob("*/workload.json")]
    current = [manifest for manifest in manifests if manifest["version"] == VERSION]
    return {manifest["name"]: manifest for manifest in sorted(current, key=lambda manifest: manifest["position"])}


def choose(wanted: Sequence[str], groups: Mapping[str, str]) -> list[str]:
    """Expands names of workloads and of groups; `groups` maps each workload to its group. Nothing wanted means all."""
    known = [*dict.fromkeys(groups.values()), *groups]
    if unknown := [name for name in wanted if name not in known]:
        raise SystemExit(f"No workload or group named {', '.join(unknown)}. There are: {', '.join(known)}")
    chosen = (name for item in wanted or groups for name, group in groups.items() if item in (name, group))
    return list(dict.fromkeys(chosen))
