import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from webpte.compare import ULP_BINS, format_error
from webpte.errors import Error
from webpte.files import StrPath, read_bytes, write_atomically
from webpte.report.drift import Drift, measure_drift
from webpte.report.results import CaseResult, Environment
from webpte.server import STATIC

VERSION = 1
# A comment on a pull request holds 65,536 characters.
_MARKDOWN_ROWS = 20
_MARKDOWN_PROBLEMS = 40_000
# What tells the files that go beside a report's HTML from others of the same names.
_MARKS = {".json": re.compile(rb'"ulp_bins"'), ".md": re.compile(rb"### (Passed|Failed): ")}


@dataclass(frozen=True, repr=False)
class Report:
    cases: list[CaseResult]
    drift: Drift | None = None

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Read a report that was saved as JSON."""
        try:
            fields = json.loads(read_bytes(path))
            if fields["version"] != VERSION:
                found = f"{path} is a version {fields['version']!r} report"
                raise Error(f"{found}; this webpte reads {VERSION}.", "bad-file")
            return TypeAdapter(cls).validate_python(fields)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = " ".join(str(error).splitlines()[:3])
            message = f"{path} is not a whole JSON report of webpte's ({cause}): give the .json file that it wrote."
            raise Error(message, "bad-file") from error

    @classmethod
    def from_cases(cls, cases: list[dict[str, Any]]) -> Self:
        """From each case's `dataclasses.asdict`, in any order."""
        ordered = sorted(cases, key=lambda case: (case["name"], case["lowering"]))
        return TypeAdapter(cls).validate_python({"cases": ordered})

    @staticmethod
    def check_name(path: StrPath, baseline: StrPath | None = None) -> None:
        """Refuses a name under which saving would cost a file that the user didn't mean to replace."""
        for target in _targets(Path(path)):
            if baseline and target.resolve() == Path(baseline).resolve():
                raise Error(f"The report {path} would replace its baseline, even with a regression: rename one.")
            if target != Path(path) and target.is_file() and not _MARKS[target.suffix].search(read_bytes(target)):
                raise Error(f"The report {path} would replace {target}, which is no report: choose another name.", "io")

    @staticmethod
    def case_dir(path: StrPath) -> Path:
        """Where the cases that belong to the report at `path` are saved."""
        return Path(path).with_name(f"{Path(path).stem}-cases")

    @property
    def passed(self) -> bool:
        return not any(case.problems for case in self.cases) and not (self.drift and self.drift.regressions)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def environments(self) -> list[Environment]:
        return list(dict.fromkeys(case.environment for case in self.cases if case.environment))

    @property
    def headline(self) -> str:
        passed = sum(not case.problems for case in self.cases)
        drift = f"; regressions since the baseline: {len(self.drift.regressions)}" if self.drift else ""
        cases = "case matches" if len(self.cases) == 1 else "cases match"
        return f"{passed} of {len(self.cases)} {cases} float64{drift}"

    def against(self, baseline: "Report | StrPath") -> Self:
        """A copy of this report that also fails if its errors have grown since `baseline`."""
        cases = (baseline if isinstance(baseline, Report) else self.load(baseline)).cases
        return replace(self, drift=measure_drift(cases, self.cases))

    def save(self, path: StrPath) -> None:
        """Write NAME.html, with NAME.json and NAME.md beside it. A path that ends in .json or .md gets only that."""
        self.check_name(path)
        formats = {".html": self.to_html, ".json": self.to_json, ".md": self.to_markdown}
        for target in _targets(Path(path)):
            write_atomically(target, formats[target.suffix.lower()]().encode(errors="backslashreplace"))

    def to_json(self) -> str:
        def describe(case: CaseResult) -> dict[str, Any]:
            return vars(case) | {"passed": not case.problems, "problems": case.problems}

        summary = {"version": VERSION, "passed": self.passed, "headline": self.headline, "ulp_bins": ULP_BINS}
        details = {"environments": self.environments, "drift": self.drift, "cases": [*map(describe, self.cases)]}
        return json.dumps(summary | details, default=vars, separators=(",", ":"), allow_nan=False)

    def to_html(self) -> str:
        data = self.to_json().replace("<", "\\u003c")
        page, script = (read_bytes(STATIC / f"report.{suffix}").decode() for suffix in ("html", "js"))
        return f'{page}<script type="application/json" id="data">{data}</script><script type="module">{script}</script>'

    def to_markdown(self) -> str:
        lines = [f"### {'Passed' if self.passed else 'Failed'}: {self.headline}", ""]
        lines += [f"- {_escaped('; '.join(asdict(environment).values()))}" for environment in self.environments]
        lines += ["", "| Case | Lowering | Relative L2 | PyTorch's own | Result |", "|---|---|--:|--:|---|"]
        for case in sorted(self.cases, key=lambda case: (not case.problems, -case.l2))[:_MARKDOWN_ROWS]:
            errors = (format_error(case.l2), _pytorch_l2(case)) if case.outputs else ("", "")
            cells = [_escaped(case.name), _escaped(case.lowering), *errors, "**failed**" if case.problems else "passed"]
            lines.append(f"| {' | '.join(cells)} |")
        if len(self.cases) > _MARKDOWN_ROWS:
            lines += ["", f"These are the worst {_MARKDOWN_ROWS}. The HTML report has them all."]
        findings = [line for case in self.cases if case.problems or case.quantization_l2 for line in _case_lines(case)]
        if text := "\n".join([*self._drift_lines(), *findings])[:_MARKDOWN_PROBLEMS]:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            lines += ["", fence, text, fence]
        return "\n".join(lines) + "\n"

    def __repr__(self) -> str:
        places = [f"on {environment.adapter}, in {environment.browser}" for environment in self.environments]
        shown = [case for case in self.cases if case.problems or len(self.cases) == 1]
        cases = [line for case in shown for line in _case_lines(case)]
        return "\n".join(
            [f"{'passed' if self.passed else 'FAILED'}: {self.headline}", *places, *cases, *self._drift_lines()]
        )

    def _drift_lines(self) -> list[str]:
        if not self.drift:
            return []
        missing = [f"cases of the baseline that were not run: {len(self.drift.missing)}"] if self.drift.missing else []
        return [*(f"regression: {text}" for text in self.drift.regressions), *missing]


def _targets(path: Path) -> list[Path]:
    if path.suffix.lower() not in (".html", *_MARKS):
        raise Error(f"A report's name must end in .html, .json or .md, and {path} does not.")
    return [path, *map(path.with_suffix, _MARKS)] if path.suffix.lower() == ".html" else [path]


def _case_lines(case: CaseResult) -> list[str]:
    own = f", PyTorch's own {text}" if (text := _pytorch_l2(case)) else ""
    errors = f" relative L2 error {format_error(case.l2)}{own}" if case.outputs else ""
    loss = [f"quantization alone changes the outputs by {case.quantization_l2:.2g}"] if case.quantization_l2 else []
    return [f"{case.name} ({case.lowering}):{errors}", *(f"  {line}" for line in [*case.problems, *loss, *case.notes])]


def _pytorch_l2(case: CaseResult) -> str:
    known = [output.pytorch_l2 for output in case.outputs if output.pytorch_l2 is not None]
    return format_error(max(known)) if known else ""


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#@$:!]", r"\\\g<0>", " ".join(text.split()))
