"""A browser that serves the benchmark's page and workloads, and the frames that hold its entries."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi.staticfiles import StaticFiles

import webpte
from bench.store import PAGE
from webpte.timing import TIMING_FLAGS

_OPEN_FRAME = """(id) => new Promise((onload) =>
  document.body.append(Object.assign(document.createElement("iframe"), { id, src: "/bench/index.html", onload })),
).then(() => null)"""
_CALL = """async ({ id, name, argument }) => {
  const frame = document.getElementById(id);
  if (!frame) throw new Error("lost when the browser was stopped");
  return frame.contentWindow.bench[name](argument);
}"""


class _LargeFiles(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Any:
        response: Any = super().file_response(*arguments, **options)
        response.chunk_size = 1 << 22  # each chunk costs a hop to a worker thread
        return response


class Stage(webpte.Browser):
    """Serves the prepared workloads under /workloads."""

    def __init__(self, cache: Path, flags: Sequence[str], timeout: float) -> None:
        super().__init__(flags=[*TIMING_FLAGS, *flags], timeout=timeout)
        self.server.app.mount("/bench", _LargeFiles(directory=PAGE))
        self.server.app.mount("/workloads", _LargeFiles(directory=cache))
        self.frame_ids = (f"entry{number}" for number in itertools.count())


class Frame:
    """A frame has its own WebAssembly and its own GPU device, so one entry's failure doesn't reach the others."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._id = next(stage.frame_ids)
        stage.evaluate(_OPEN_FRAME, self._id)

    def call(self, name: str, /, **argument: Any) -> Any:
        """Calls one of the functions in bench/page/main.ts."""
        return self._stage.evaluate(_CALL, {"id": self._id, "name": name, "argument": argument})
