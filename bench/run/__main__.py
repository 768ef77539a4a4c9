"""Times the prepared workloads beside ONNX Runtime Web, prints tables and writes JSON."""

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

from bench import store
from bench.results import fastest, format_report
from bench.run import measure
from bench.run.trial import Settings, Trial
from bench.store import Json
from webpte.cli.bench import count
from webpte.files import write_atomically

COLD_GROUPS = ("models", "smoke")
#: The measures of whole models.
MODELS = ("latency", "generation")


def load_options(text: str) -> list[Json]:
    parsed = json.loads(text)
    options = parsed if isinstance(parsed, list) else [parsed]
    if not options or not all(isinstance(item, dict) for item in options):
        raise ValueError(text)
    return options


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.run", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help="workloads or groups; default: all that are prepared")
    add("--ours", action="store_true", help="leave out ONNX Runtime Web")
    add("--form", dest="forms", action="append", help="time only this form of the peer's model; repeatable")
    add("--kernels", action="store_true", help="add each workload's per-kernel profile")
    add("--cold", action="store_true", help="add cold starts")
    add("--no-warm-up", dest="warm_up", action="store_false", help="let the GPU's clock fall between bursts")
    add("--identical", type=count, default=0, metavar="N", help="check that N runs give the same bits")
    add("--options", type=load_options, default=[{}], help="JSON for load(): an object, or a list of them to compare")
    add("--flag", dest="flags", action="append", default=[], help="one more for Chrome: --flag=--some-flag")
    add("--repeats", type=count, default=40, help="timed runs of each entry (default: 40)")
    add("--seconds", type=float, default=1, help="stop an entry's repeats once they have taken this long (default: 1)")
    add("--timeout", type=count, default=300, help="seconds until a step counts as hung (default: 300)")
    add("--jobs", type=count, default=max(1, (os.cpu_count() or 1) // 2), help="workloads that load at once")
    add("--json", type=Path, default=store.ROOT / "artifacts" / "bench.json", help="where results go")
    add("--cache", type=Path, default=store.CACHE, help="where the prepared workloads are")
    return parser.parse_args()


def together(step: Callable[[Trial], None], trials: list[Trial]) -> None:
    """For steps that aren't timed. Timed ones have the machine to themselves."""
    with ThreadPoolExecutor(max(1, len(trials))) as pool:
        list(pool.map(step, trials))


def load(trial: Trial) -> None:
    trial.start()
    if trial.manifest["measure"] != "python":
        trial.open()


def run_batch(trials: list[Trial], cold: bool) -> Iterator[str | None]:
    """Pauses whenever there is more to save, and names each step that it finishes."""
    together(load, trials)
    yield "loaded"
    for trial in (trial for trial in trials if trial.stage):
        kind = trial.manifest["measure"]
        if kind == "python":
            measure.from_python(trial)
        if kind in MODELS:
            seen = []
            for series in trial.interleave():
                # Generation is slow enough to want progress.
                is_news = kind == "generation" and series.times and series not in seen
                seen.append(series)
                yield f"{trial.result['name']}, {series}" if is_news else None
        measure.plans_and_kernels(trial)
        yield f"timed {trial.result['name']}"
    if repeated := [trial for trial in trials if trial.settings.identical and trial.manifest["measure"] in MODELS]:
        together(measure.repeatability, repeated)
        yield "compared repeats"
    for column in ("webpte", "ort") if cold else ():
        together(Trial.close, trials)
        restarted = [t for t in trials if t.result["group"] in COLD_GROUPS and fastest(t.result, "run", column)]
        together(Trial.start, restarted)
        for trial in restarted:
            measure.cold_start(trial, column)
        yield f"timed cold starts of {column}"


def main() -> int:
    started = time.monotonic()
    arguments = parse()
    manifests = store.read_all(arguments.cache)
    if not manifests:
        raise SystemExit(f"Nothing is prepared in {arguments.cache}: run `python -m bench.prepare`.")
    if not (store.PAGE / "main.js").is_file():
        raise SystemExit("The benchmark's page is not built: run `node bench/build.mjs`.")
    names = store.choose(arguments.workloads, {name: manifest["group"] for name, manifest in manifests.items()})
    settings = Settings(**{field.name: getattr(arguments, field.name) for field in fields(Settings)})
    if arguments.cold:
        # A new browser has an empty shader cache, but drivers keep their own on disk.
        os.environ.update({"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"})

    report: Json = {"version": store.VERSION, "results": []}
    for first in range(0, len(names), arguments.jobs):
        trials = [Trial(manifests[name], settings) for name in names[first : first + arguments.jobs]]
        report["results"] += [trial.result for trial in trials]
        try:
            for finished in run_batch(trials, arguments.cold):
                write_atomically(arguments.json, json.dumps(report).encode())
                if finished:
                    print(f"{time.monotonic() - started:4.0f} s: {finished}", file=sys.stderr, flush=True)
        finally:
            together(Trial.close, trials)
    print(format_report(report["results"]))
    return int(any(side.startswith("webpte") for result in report["results"] for side in result["failures"]))


if __name__ == "__main__":
    sys.exit(main())
