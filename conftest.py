"""Writes the numerics artifact. It is at the root because xdist's controller loads no deeper conftest."""

import os
from pathlib import Path

from webpte.report import CaseResult, Report

ARTIFACTS = Path(os.environ.get("WEBPTE_ARTIFACTS", Path(__file__).parent / "artifacts"))

entries = []


def pytest_runtest_logreport(report):
    if report.when == "call":
        entries.extend(entry for name, entry in report.user_properties if name == "numerics")


def pytest_terminal_summary(terminalreporter, config):
    if entries and not hasattr(config, "workerinput"):
        results = [CaseResult.from_dict(entry["result"]) for entry in entries]
        report = Report(entries[0]["browser"], entries[0]["adapter"], results)
        report.save(ARTIFACTS / "numerics.json")
        report.save(ARTIFACTS / "numerics.html")
        terminalreporter.write_line(f"{len(results)} cases on {report.adapter}: {ARTIFACTS / 'numerics.html'}")
