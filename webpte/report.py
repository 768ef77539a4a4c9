"""The numerics report: each case's errors, as JSON or as one self-contained page."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Self

from webpte.compare import Comparison, Tolerance
from webpte.files import StrPath, write_atomically

VERSION = 1
_ERRORS = {"absolute": "Absolute", "relative": "Relative", "ulp": "ULP", "l2": "Relative L2"}
_STYLE = """
:root { color-scheme: light dark; font: 14px/1.5 system-ui, sans-serif }
body { margin: 2rem auto; padding: 0 1rem; max-width: 76rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
th { position: sticky; top: 0; background: Canvas }
:is(th, td):nth-child(n + 4):not(:last-child) { text-align: right; white-space: nowrap }
td:last-child { white-space: pre-wrap; overflow-wrap: anywhere }
.failed { background: #e5484d26 }
"""


@dataclass(frozen=True)
class CaseResult:
    name: str
    lowering: str
    tolerance: Tolerance
    runs: list[list[Comparison]] = field(default_factory=list)
    error: str | None = None  # why the case could not be run

    @property
    def problems(self) -> list[str]:
        found = [
            f"run {run}, output {index}: {output.problem}"
            for run, outputs in enumerate(self.runs)
            for index, output in enumerate(outputs)
            if output.problem
        ]
        return [self.error] if self.error else found if any(self.runs) else ["nothing was compared"]

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        runs = [[Comparison(**output) for output in outputs] for outputs in fields["runs"]]
        return cls(**fields | {"tolerance": Tolerance(**fields["tolerance"]), "runs": runs})


@dataclass(frozen=True)
class Report:
    browser: str
    adapter: str
    cases: list[CaseResult]

    @property
    def passed(self) -> bool:
        return not any(case.problems for case in self.cases)

    def save(self, path: StrPath) -> None:
        """As JSON if the name ends in .json, and otherwise as HTML."""
        text = self.to_json() if Path(path).suffix == ".json" else self.to_html()
        write_atomically(path, text.encode(errors="backslashreplace"))

    def to_json(self) -> str:
        cases = [asdict(case) | {"passed": not case.problems} for case in self.cases]
        return json.dumps({"version": VERSION, "passed": self.passed, **vars(self), "cases": cases}, indent=1)

    def to_html(self) -> str:
        cases = sorted(self.cases, key=lambda case: (not case.problems, case.name, case.lowering))
        passed = sum(not case.problems for case in cases)
        return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>webpte numerics</title><style>{_STYLE}</style>
<h1>{passed} of {len(cases)} cases match float64</h1>
<p>Browser: {escape(self.browser)}. Adapter: {escape(self.adapter)}.
Each error is the largest over the case's runs and outputs.</p>
<table><thead><tr>{_cells("th", ["Case", "Lowering", "Tolerance", *_ERRORS.values(), "Result"])}</tr></thead>
<tbody>{"".join(map(_row, cases))}</tbody></table></html>
"""


def _row(case: CaseResult) -> str:
    outputs = [output for run in case.runs for output in run]
    errors = [f"{max(getattr(output, key) for output in outputs):.3g}" if outputs else "" for key in _ERRORS]
    limits = ", ".join(f"{key} {value:g}" for key, value in asdict(case.tolerance).items() if value) or "exact"
    cells = _cells("td", [case.name, case.lowering, limits, *errors, "\n".join(case.problems) or "passed"])
    return f'<tr class="{"failed" if case.problems else "passed"}">{cells}</tr>\n'


def _cells(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
