"""Summaries of repeated timings, in milliseconds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# Without this, Chrome rounds timestamp queries to 0.1 ms and hides the GPU's name. It adds no shader features.
TIMING_FLAGS = ["--enable-webgpu-developer-features"]
PROFILE_RUNS = 7


def summarize(times: Sequence[float]) -> dict[str, float]:
    """The median, and the 10th and 90th percentiles as the spread."""
    low, median, high = np.percentile(times, [10, 50, 90]).tolist()
    return {"median": median, "p10": low, "p90": high, "runs": len(times)}


def format_summary(summary: dict[str, float]) -> str:
    return "{median:.2f} ({p10:.2f}-{p90:.2f})".format_map(summary)


def median_profile(runs: Sequence[Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
    """One profile from several of the same plan, with each dispatch's median time."""
    return [
        {key: samples[0][key] for key in ("kernel", "ops", "shape")}
        | {"ms": float(np.median([sample["ms"] for sample in samples]))}
        for samples in zip(*runs, strict=True)
    ]


def format_profile(profile: Sequence[dict[str, Any]]) -> str:
    """A table with the costliest first. Dispatches with the same kernel, ops and output shape share a row."""
    groups: dict[str, list[float]] = {}
    for dispatch in profile:
        shape = "x".join(map(str, dispatch["shape"])) or "scalar"
        label = f"{dispatch['kernel']:<10} {shape:<18} {' '.join(dict.fromkeys(dispatch['ops']))}"
        groups.setdefault(label, []).append(dispatch["ms"])
    total = sum(dispatch["ms"] for dispatch in profile)
    lines = [f"{'ms':>9} {'share':>6} {'count':>6}  {'kernel':<10} {'output':<18} ops"]
    for label, times in sorted(groups.items(), key=lambda group: -sum(group[1])):
        lines.append(f"{sum(times):9.3f} {sum(times) / (total or 1):6.1%} {len(times):6}  {label}")
    return "\n".join([*lines, f"{total:9.3f} {'':6} {len(profile):6}  in all"])
