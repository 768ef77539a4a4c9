"""Runs the op cases in a visitor's browser, through the same page, comparison and report as the tests."""

import json
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from webpte.check import check_runs
from webpte.compare import Tolerance
from webpte.errors import Error
from webpte.exporter.cases import read_case
from webpte.launcher import Launcher
from webpte.model import Model
from webpte.pyodide import runtime_version
from webpte.report import CaseResult, Environment, Report
from webpte.server import Server
from webpte.session import Session

_START_SECONDS = 30.0
_CALL_SECONDS = 300.0


@dataclass
class _Visitor(Launcher):
    """A browser that is open already, and that loads the page when it is told its address."""

    address: SimpleQueue[str] = field(default_factory=SimpleQueue)

    async def open(self, url: str) -> str:
        self.address.put(urlsplit(url)._replace(scheme="", netloc="").geturl())
        return ""

    async def close(self) -> None:
        pass


class Check:
    """Starts at once, and waits for the visitor to open `page`."""

    def __init__(self, server: Server, cases: Path, browser: str) -> None:
        self._server = server
        self._folder = cases
        self._browser = browser
        self._index = json.loads((cases / "index.json").read_text())
        self._results: list[CaseResult] = []
        self._error: str | None = None
        self._reports: dict[str, str] | None = None
        visitor = _Visitor(False, None, [])
        threading.Thread(target=self._run, args=[visitor], daemon=True).start()
        self.page = visitor.address.get(timeout=_START_SECONDS)

    def progress(self) -> dict[str, Any]:
        reports = self._reports  # read first, so that reports come only with every result
        cases = [{"name": result.name, "problems": result.problems} for result in self._results]
        return {"total": len(self._index), "cases": cases, "error": self._error, "reports": reports}

    def _run(self, visitor: _Visitor) -> None:
        async def start() -> Session:
            session = Session(self._server, visitor)
            await session.start(_START_SECONDS)
            return session

        try:
            session = self._server.call(start())
            try:
                self._results.extend(self._check(session, **case) for case in self._index)
            finally:
                self._server.call(session.close())
            environment = Environment(self._browser, str(session.adapter), f"webpte {runtime_version()}")
            report = Report([replace(result, environment=environment) for result in self._results])
            texts = {"numerics.html": report.to_html(), "numerics.json": report.to_json()}
            self._reports = {name: self._server.register(text.encode(), name) for name, text in texts.items()}
        except Exception as error:  # whatever it is, the page must stop waiting
            self._error = str(error) or repr(error)

    def _check(self, session: Session, name: str, folder: str, tolerance: dict[str, Any] | None) -> CaseResult:
        def request(call: dict[str, Any], inputs: Sequence[Any] = ()) -> tuple[Any, list[Any]]:
            return self._server.call(session.request(call | {"model": 0}, inputs, _CALL_SECONDS))

        stored, limits = read_case(self._folder / folder), Tolerance(**tolerance) if tolerance else None
        try:
            with ExitStack() as served:
                urls = [self._server.register(path, path.name) for path in (stored.pte, *stored.data)]
                for url in urls:
                    served.callback(self._server.unregister, url)
                signatures = request({"action": "load", "url": urls[0], "options": {"data": urls[1:]}})[0]
            with Model(request, signatures) as model:
                return CaseResult(name, "portable", limits, check_runs(model, stored.runs, limits))
        except Error as error:
            if not session.alive:
                raise
            return CaseResult(name, "portable", limits, error=str(error))
