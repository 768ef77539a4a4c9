"""Tells a regression between two reports from the noise between two GPUs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from webpte.compare import format_error
from webpte.errors import Error
from webpte.report.results import CaseResult

# Another order of summation changes an error a few times over, and can turn an exact result into a rounded one.
_GROWTH = 8
_FLOORS = {"float16": 2.0**-10, "bfloat16": 2.0**-7}
_FLOAT32_FLOOR = 2.0**-18


@dataclass(frozen=True)
class Drift:
    compared: int
    regressions: list[str]
    missing: list[str]  # in the baseline alone, as when only some tests were run


def measure_drift(baseline: Sequence[CaseResult], cases: Sequence[CaseResult]) -> Drift:
    if len(baseline) == len(cases) == 1:  # the command and the function name one model differently
        baseline = [replace(baseline[0], name=cases[0].name, lowering=cases[0].lowering)]
    before = {_label(case): case for case in baseline}
    shared = [case for case in cases if _label(case) in before]
    if not shared:
        raise Error("The baseline has no case in common with this report: cases are matched by name and lowering.")
    regressions = [f"{_label(case)}: {text}" for case in shared for text in _regressions(before[_label(case)], case)]
    return Drift(len(shared), regressions, sorted(before.keys() - map(_label, cases)))


def _label(case: CaseResult) -> str:
    return f"{case.name} ({case.lowering})"


def _regressions(old: CaseResult, new: CaseResult) -> Iterator[str]:
    if new.problems and not old.problems:
        yield "passed before, and fails now"
        return
    for run, outputs in enumerate(zip(old.runs, new.runs, strict=False)):
        for index, (before, after) in enumerate(zip(*outputs, strict=False)):
            floor = _FLOORS.get(after.dtype or "", _FLOAT32_FLOOR)
            if after.l2 > _GROWTH * max(before.l2, before.pytorch_l2 or 0.0) + floor:
                growth = f"from {format_error(before.l2)} to {format_error(after.l2)}"
                yield f"run {run}, output {index}: relative L2 error grew {growth}"
    if (new.quantization_l2 or 0.0) > 2 * (old.quantization_l2 or 0.0) + _FLOAT32_FLOOR:
        yield f"the loss from quantization grew from {old.quantization_l2 or 0:.2g} to {new.quantization_l2:.2g}"
