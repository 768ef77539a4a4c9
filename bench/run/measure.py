"""The measurements beyond wall time. Each adds to a trial's result, which goes into the JSON as it is."""

import math
import statistics
import time

import numpy as np

import webpte
from bench.results import fastest
from bench.run.stage import Frame
from bench.run.trial import BURST, WARM_UP_MS, Entry, Side, Trial
from bench.store import Json
from webpte.timing import PROFILE_RUNS, median_profile, summarize


def _traffic(manifest: Json) -> int:
    """The bytes of the inputs and the output, which a run has to move at least once."""
    case = manifest["cases"][0]
    return int(4 * (sum(math.prod(tensor["shape"]) for tensor in case["inputs"]) + case["golden"]["length"]))


def _new_lengths(frame: Frame, manifest: Json) -> list[Json]:
    length = manifest["cases"][0]["inputs"][0]["shape"][-1]
    results = []
    for new in (length * 7 // 8 - 1, length * 3 // 2 + 3, 2 * length):
        timed = frame.call("timeLength", length=new, count=1 + BURST)
        first, *later = timed["times"]
        results.append({"length": new, "extraMs": first - statistics.median(later), "pipelines": timed["pipelines"]})
    return results


def _profile(trial: Trial, entry: Entry, call: str, **argument: str) -> list[Json]:
    profiles = []
    for _ in range(min(PROFILE_RUNS, trial.settings.repeats)):
        trial.keep_warm()
        profiles.append(entry.frame.call(call, **argument))
    return median_profile(profiles)


def _examine(trial: Trial, entry: Entry) -> None:
    manifest, settings, facts = trial.manifest, trial.settings, entry.facts
    if manifest["measure"] == "generation":
        tasks = manifest["tasks"] if settings.kernels else []
        facts["profiles"] = {task: _profile(trial, entry, "profileTask", task=task) for task in tasks}
        return
    facts |= entry.frame.call("describe")
    facts["bytes"]["file"] = (settings.cache / manifest["name"] / "model.pte").stat().st_size
    if settings.kernels or manifest["measure"] != "latency":
        facts["profile"] = _profile(trial, entry, "profile")
        facts["kernelMs"] = sum(dispatch["ms"] for dispatch in facts["profile"])
    if manifest["measure"] == "flops":
        facts["tflops"] = manifest["flops"] / facts["kernelMs"] / 1e9
    if manifest["measure"] == "bandwidth":
        facts["gbPerSecond"] = _traffic(manifest) / facts["kernelMs"] / 1e6
        facts["copyGbPerSecond"] = statistics.median(trial.copy_for(WARM_UP_MS))
    if manifest["bounds"] and entry is trial.entries[0]:
        facts["newLengths"] = _new_lengths(entry.frame, manifest)


def plans_and_kernels(trial: Trial) -> None:
    for entry in trial.entries:
        if entry.side.is_own:
            with trial.recorded(f"{entry.side}, plan and kernels"):
                _examine(trial, entry)


def repeatability(trial: Trial) -> None:
    call = "repeatTasks" if trial.manifest["measure"] == "generation" else "repeatCases"
    for entry in trial.entries:
        if entry.side.is_own:
            with trial.recorded(f"{entry.side}, repeats"):
                differing = entry.frame.call(call, repeats=trial.settings.identical)
                entry.facts["identical"] = {"runs": trial.settings.identical, "differing": differing}
                if differing:
                    raise webpte.Error(f"{differing} of {trial.settings.identical} outputs differ from the first")


def cold_start(trial: Trial, column: str) -> None:
    """From bytes in memory to the first result, for the column's fastest side. The trial's browser must be new."""
    if trial.stage and (facts := fastest(trial.result, "run", column)):
        side = Side(facts["peer"], facts["options"])
        with trial.recorded(f"{side}, cold"):
            opened = trial.enter(side).facts
            facts["cold"] = {"ms": opened["firstResultMs"], "startupMs": opened.get("startupMs", 0)}


def from_python(trial: Trial) -> None:
    """`Browser.run`, against the time that the same runs took inside the page."""
    manifest, settings = trial.manifest, trial.settings
    case = manifest["cases"][0]
    inputs = [np.resize(np.array(tensor["block"], np.float32), tensor["shape"]) for tensor in case["inputs"]]
    indices, values = case["golden"]["indices"], np.array(case["golden"]["values"])
    outer: list[float] = []
    inner: list[float] = []
    with trial.recorded("webpte, from Python"):
        assert trial.stage
        model = trial.stage.load(settings.cache / manifest["name"] / "model.pte")
        while len(outer) <= settings.repeats and sum(outer[1:]) < 1000 * settings.seconds:
            started = time.perf_counter()
            [output] = model.run(*inputs)
            outer.append(1000 * (time.perf_counter() - started))
            inner.append(model.last_run_ms or 0)
            error = np.linalg.norm(output.ravel()[indices] - values) / np.linalg.norm(values)
            if not error <= manifest["tolerance"]:
                raise webpte.Error(f"wrong output: relative error {error:.1e}")
        ms, in_page = summarize(outer[1:]), summarize(inner[1:])
        trial.result["python"] = {
            "ms": ms,
            "inPageMs": in_page,
            "overheadMs": ms["median"] - in_page["median"],
            "mbPerSecond": _traffic(manifest) / ms["median"] / 1e3,
        }
