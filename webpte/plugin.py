"""The pytest plugin: a browser, a one-line assertion, and one report for the whole run.

pytest loads it in every project that has webpte installed, so the rest of webpte is imported only on use.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import webpte

if TYPE_CHECKING:
    from webpte.report import CaseResult

_RESULTS = pytest.StashKey[list[dict[str, Any]]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("webpte").addoption
    add("--webpte-report", metavar="HTML", type=Path, help="write the report here, with .json and .md beside it")
    add("--webpte-baseline", metavar="JSON", type=Path, help="fail if errors have grown since this report")
    add("--webpte-adapter", help="auto, hardware or software")
    add("--webpte-executable", metavar="PATH", help="the browser's executable")
    add(
        "--webpte-remote",
        metavar="WS",
        action="append",
        help="use the browser of a `playwright run-server --unsafe`; given several, xdist's workers take turns",
    )


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    is_wanted = config.option.webpte_report or config.option.webpte_baseline
    if is_wanted and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Collector(config.option.webpte_report, config.option.webpte_baseline))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    results = item.stash.get(_RESULTS, [])
    is_ours = "webpte_assert" in getattr(item, "fixturenames", ())
    if is_ours and report.failed and call.excinfo and call.when != "teardown" and not results:
        from webpte.report import CaseResult

        # Without this case, the report would say that all passed, or an earlier run's would stay in its place.
        results.append(asdict(CaseResult(item.nodeid, "portable", None, error=call.excinfo.exconly())))
    if results:
        # xdist carries a report's attributes to the process that writes the files.
        report.webpte_results = results.copy()
        results.clear()
    return report


@pytest.fixture(scope="session")
def webpte_browser(pytestconfig: pytest.Config) -> Iterator[webpte.Browser]:
    """One `webpte.Browser` for the session, or for each of xdist's workers."""
    from webpte.timing import TIMING_FLAGS

    option = pytestconfig.option
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    remote = option.webpte_remote[worker % len(option.webpte_remote)] if option.webpte_remote else None
    with webpte.Browser(
        adapter=option.webpte_adapter, executable=option.webpte_executable, remote=remote, flags=TIMING_FLAGS
    ) as browser:
        yield browser


@pytest.fixture
def webpte_record(request: pytest.FixtureRequest) -> Callable[[CaseResult], None]:
    """Adds a case to the session's report."""
    return lambda result: request.node.stash.setdefault(_RESULTS, []).append(asdict(result))


@pytest.fixture
def webpte_assert(
    webpte_browser: webpte.Browser,
    webpte_record: Callable[[CaseResult], None],
    request: pytest.FixtureRequest,
    monkeypatch: pytest.MonkeyPatch,
) -> Callable[..., webpte.Report]:
    """`webpte.verify`, which adds its case to the report and fails the test unless it passes."""
    from webpte.report import CaseResult, Environment

    # With pytest's handlers on this logger, torch records every step of an export, and a failure prints them all.
    monkeypatch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
    names: list[str] = []

    def check(*args: Any, **options: Any) -> webpte.Report:
        __tracebackhide__ = True
        names.append(request.node.nodeid + (f" #{len(names) + 1}" if names else ""))
        options = {"name": names[-1], "browser": webpte_browser, **options}
        if path := request.config.option.webpte_report:
            options.setdefault("case_dir", request.config.invocation_params.dir / webpte.Report.case_dir(path))
        try:
            report = webpte.verify(*args, **options)
        except webpte.Error as error:
            lowering, environment = options.get("lowering", "portable"), Environment.of(options["browser"])
            webpte_record(CaseResult(options["name"], lowering, None, error=str(error), environment=environment))
            raise
        webpte_record(report.cases[0])
        if not report.passed:
            pytest.fail(str(report))
        return report

    return check


class _Collector:
    """Gathers every worker's results, and writes the report when the session ends."""

    def __init__(self, path: Path | None, baseline: Path | None) -> None:
        self._path = path and path.absolute()  # tests may change the working folder
        self._results: list[dict[str, Any]] = []
        self._lines: list[str] = []
        try:  # before the tests, not after them
            if path:
                webpte.Report.check_name(path, baseline)
            self._baseline = webpte.Report.load(baseline) if baseline else None
        except webpte.Error as error:
            raise pytest.UsageError(str(error)) from error

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._results += getattr(report, "webpte_results", ())

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        # An interrupted run's report would be taken for that of a whole one.
        if not self._results or exitstatus == pytest.ExitCode.INTERRUPTED:
            return
        report = webpte.Report.from_cases(self._results)
        try:
            try:
                report = report if self._baseline is None else report.against(self._baseline)
            finally:
                if self._path:
                    report.save(self._path)
            failures = report.drift.regressions if report.drift else []
        except webpte.Error as error:
            failures = [str(error)]
        adapters = ", ".join(dict.fromkeys(environment.adapter for environment in report.environments))
        self._lines = [f"webpte: {report.headline}, on {adapters or 'no adapter'}", *failures]
        if self._path:
            self._lines.append(f"report: {self._path}")
        if failures and exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._lines:
            terminalreporter.write_line(line)
