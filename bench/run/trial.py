"""One workload in one browser: its entries are opened, and then timed in turns."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import webpte
from bench.run.stage import Frame, Stage
from bench.store import Json
from webpte.timing import summarize

BURST = 5
FEWEST_RUNS = 3
# A GPU lowers its clock under a light load: on an H200, the same kernel took 1.5 times as long a few seconds later.
WARM_UP_MS, WARM_FOR_MS = 100, 300
# Chrome withholds shader-f16 on NVIDIA under Vulkan unless it is asked for.
F16_FLAGS = ["--enable-dawn-features=vulkan_enable_f16_on_nvidia"]


@dataclass(frozen=True)
class Settings:
    """The command's options, which `__main__` describes."""

    cache: Path
    ours: bool
    forms: list[str] | None
    options: list[Json]
    flags: list[str]
    repeats: int
    seconds: float
    timeout: float
    kernels: bool
    identical: int
    warm_up: bool

    def stage(self, precision: str = "f32") -> Stage:
        return Stage(self.cache, self.flags + (F16_FLAGS if precision == "f16" else []), self.timeout)


@dataclass(frozen=True)
class Side:
    """The peer with one form of a model, or else webpte with the options for its `load`."""

    peer: Json | None = None
    options: Json = field(default_factory=dict)
    #: Another workload, whose files it runs.
    twin: str | None = None

    @property
    def is_own(self) -> bool:
        """Whether it is webpte on the workload's own file."""
        return not (self.peer or self.twin)

    def __str__(self) -> str:
        if self.peer:
            return f"ORT {self.peer['form']}{'' if self.peer['capture'] else ', no capture'}"
        if self.twin:
            return f"webpte on {self.twin}"
        return f"webpte {json.dumps(self.options)}" if self.options else "webpte"


class Entry:
    """A side that has loaded the workload and passed its check. `facts` goes into the JSON."""

    def __init__(self, stage: Stage, manifest: Json, side: Side) -> None:
        self.side = side
        self.frame = Frame(stage)
        folder, generates = f"/workloads/{side.twin or manifest['name']}", manifest["measure"] == "generation"
        opened = self.frame.call("open", folder=folder, generates=generates, peer=side.peer, options=side.options)
        columns = opened.pop("columns")
        self.series = [Series(self, task, column) for task in columns for column in columns[task]]
        self.facts: Json = {"label": str(side), **vars(side), **opened, "ms": {}}


@dataclass(eq=False)
class Series:
    """An entry's times for one task, in one column."""

    entry: Entry
    task: str
    column: str
    times: list[float] = field(default_factory=list)
    seconds: float = 0

    def __str__(self) -> str:
        return f"{self.task}, {self.entry.side} ({self.column}): {summarize(self.times)['median']:.2f} ms"

    def burst(self, repeats: int, seconds: float) -> bool:
        """Times a few runs. Says whether more are due."""
        started, count = time.monotonic(), min(BURST, repeats - len(self.times))
        self.times += self.entry.frame.call("time", task=self.task, column=self.column, count=count, ms=500 * seconds)
        self.seconds += time.monotonic() - started
        self.entry.facts["ms"].setdefault(self.task, {})[self.column] = summarize(self.times)
        return len(self.times) < repeats and (self.seconds < seconds or len(self.times) < FEWEST_RUNS)


class Trial:
    def __init__(self, manifest: Json, settings: Settings) -> None:
        self.manifest = manifest
        self.settings = settings
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        self.result: Json = {key: manifest[key] for key in ("name", "group", "measure")}
        self.result |= {"flags": settings.flags, "entries": [], "failures": self.failures}
        self.stage: Stage | None = None
        self._copier: Frame | None = None
        self._warm_until = 0.0

    @contextmanager
    def recorded(self, what: Any) -> Iterator[None]:
        """Notes a failure and carries on."""
        try:
            yield
        except webpte.Error as error:
            self.failures[str(what)] = str(error)

    def start(self) -> None:
        with self.recorded("webpte's browser"):
            self.stage = self.settings.stage(self.manifest["precision"])
            adapter = self.stage.adapter
            self.result |= {"adapter": str(adapter), "features": adapter.features, "chrome": self.stage.version}

    def open(self) -> None:
        """Opens every side that hasn't failed. One that stops the browser takes the rest along, so they open anew."""
        self.entries, self._copier = [], None
        for attempts in self._choices() if self.stage else []:
            for side in (side for side in attempts if str(side) not in self.failures):
                try:
                    self.entries.append(self.enter(side))
                    break
                except webpte.Error as error:
                    self.failures[str(side)] = str(error)
                    if error.code in ("timeout", "browser"):
                        return self.open()
        with self.recorded("the warm-up"):
            self.keep_warm()  # sets the copies up while nothing is being timed
        self.result["entries"] = [entry.facts for entry in self.entries]

    def enter(self, side: Side) -> Entry:
        assert self.stage
        return Entry(self.stage, self.manifest, side)

    def copy_for(self, ms: float) -> list[float]:
        """Keeps the GPU busy with copies, and returns their rates in GB/s."""
        assert self.stage
        self._copier = self._copier or Frame(self.stage)
        return list(self._copier.call("copyFor", ms=ms))

    def keep_warm(self) -> None:
        if not self.stage or self.stage.adapter.software or "the warm-up" in self.failures:
            return
        if self.settings.warm_up and time.monotonic() > self._warm_until:
            self.copy_for(WARM_UP_MS)
            self._warm_until = time.monotonic() + WARM_FOR_MS / 1000

    def interleave(self) -> Iterator[Series]:
        """Pauses after each burst. An entry that gives one wrong result loses all its times."""
        waiting = [series for entry in self.entries for series in entry.series]
        while waiting:
            series = waiting.pop(0)
            with self.recorded(series.entry.side):
                self.keep_warm()
                if series.burst(self.settings.repeats, self.settings.seconds):
                    waiting.append(series)
            self.entries = [entry for entry in self.entries if str(entry.side) not in self.failures]
            self.result["entries"] = [entry.facts for entry in self.entries]
            waiting = [other for other in waiting if other.entry in self.entries]
            yield series

    def close(self) -> None:
        if self.stage:
            self.stage.close()
        self.stage = None

    def _choices(self) -> list[list[Side]]:
        """The sides, each with what to try if it fails: a form that can't be captured runs without capture."""
        wanted = self.settings.forms
        forms = [form for form in self.manifest["forms"] if not self.settings.ours and (not wanted or form in wanted)]
        peers = [[Side({"form": form, "capture": capture}) for capture in (True, False)] for form in forms]
        if self.manifest["measure"] == "generation":  # capture speeds up a prefill, but can slow a decode step
            peers = [[side] for both in peers for side in both]
        # Browsers differ by more than lowerings do, so the undelegated file is timed in the same one.
        plain = self.manifest["name"].rpartition("-")[0]
        has_twin = self.manifest["group"] == "lowerings" and (self.settings.cache / plain).is_dir()
        twins = [[Side(twin=plain)]] if has_twin else []
        return [[Side(options=options)] for options in self.settings.options] + twins + peers
