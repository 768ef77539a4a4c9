"""Runs a program's recorded calls in the browser and compares them with their goldens."""

from collections.abc import Iterable
from typing import Any

from webpte.compare import Comparison, Tolerance, compare
from webpte.exporter.cases import Run
from webpte.model import Model


def check_runs(model: Model, runs: Iterable[Run], tolerance: Tolerance) -> list[list[Comparison]]:
    """For each run, in order, a comparison for each output."""
    return [_check_outputs(model.run(*run.inputs, method=run.method), run, tolerance) for run in runs]


def _check_outputs(outputs: list[Any], run: Run, tolerance: Tolerance) -> list[Comparison]:
    if len(outputs) != len(run.expected):
        return [Comparison(None, (), f"got {len(outputs)} outputs, expected {len(run.expected)}")]
    return [compare(*output, tolerance) for output in zip(outputs, run.expected, run.dtypes, strict=True)]
