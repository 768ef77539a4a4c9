"""Prints the benchmark's JSON files as Markdown tables. Of two results for one workload, the later file's counts."""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean

from bench.store import VERSION, Json
from webpte.files import write_atomically
from webpte.timing import format_profile, format_summary

Row = list[str]
START, END = "<!-- results -->", "<!-- end of results -->"
PEER_COLUMNS = ("ort", "ortOurWait")

_STACK_FRAME = "\n    at "


def own_entries(result: Json) -> list[Json]:
    """webpte on the workload's own file."""
    return [entry for entry in result["entries"] if not entry["peer"] and not entry.get("twin")]


def ours(result: Json) -> Json:
    """webpte's first entry, or nothing if it failed."""
    return next(iter(own_entries(result)), {})


def fastest(result: Json, task: str, column: str) -> Json | None:
    """The peer gets its best form. webpte gets no choice."""
    entries = [ours(result)] if column == "webpte" else result["entries"]
    timed = [entry for entry in entries if column in entry.get("ms", {}).get(task, {})]
    return min(timed, key=lambda entry: entry["ms"][task][column]["median"], default=None)


def _summary(result: Json, task: str, column: str) -> Json | None:
    entry = fastest(result, task, column)
    return entry["ms"][task][column] if entry else None


def _speedup(result: Json, task: str, column: str) -> float | None:
    mine, theirs = _summary(result, task, "webpte"), _summary(result, task, column)
    return theirs["median"] / mine["median"] if mine and theirs else None


def _table(header: str, rows: Iterable[Row]) -> str:
    """Short rows are padded, empty columns are left out, and no rows make no table."""
    names = header.split("|")
    body = [row + [""] * (len(names) - len(row)) for row in rows]
    columns = [column for column in zip(names, *body, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [list(line) for line in zip(*columns, strict=True)]
    lines[1:1] = [["-" * width for width in widths]] if lines else []
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _comparison(result: Json, task: str) -> Row:
    """webpte's time, each of the peer's with the speed-up, and the peer's best form."""
    mine = _summary(result, task, "webpte")
    row = [format_summary(mine) if mine else "failed"]
    for column in PEER_COLUMNS:
        theirs, speedup = _summary(result, task, column), _speedup(result, task, column)
        row += [format_summary(theirs) if theirs else "", f"{speedup:.2f}x" if speedup else ""]
    best = fastest(result, task, "ort")
    return [*row, best["label"].removeprefix("ORT ") if best else ""]


def _latency_rows(results: list[Json]) -> Iterator[Row]:
    for group in dict.fromkeys(result["group"] for result in results):
        members = [result for result in results if result["group"] == group]
        yield from ([result["name"], *_comparison(result, "run")] for result in members)
        plain, prompt = ([x for r in members if (x := _speedup(r, "run", column))] for column in PEER_COLUMNS)
        # A mean that left out a failed workload would flatter.
        if len(plain) == len(prompt) == len(members) > 1:
            means = [f"{geometric_mean(speedups):.2f}x" for speedups in (plain, prompt)]
            yield [f"**{group}, geometric mean**", "", "", means[0], "", means[1]]


def _same_bits(entry: Json) -> str:
    identical = entry.get("identical")
    return f"{identical['runs'] - identical['differing']} of {identical['runs']}" if identical else ""


def _generation_rows(results: list[Json]) -> Iterator[Row]:
    for result in results:
        for task in dict.fromkeys(task for entry in result["entries"] for task in entry["ms"]):
            mine = _summary(result, task, "webpte")
            rate = f"{1000 / mine['median']:.0f}" if mine and task.startswith("decode") else ""
            yield [f"{result['name']}, {task}", rate, *_comparison(result, task)]


def _lowering_rows(results: list[Json]) -> Iterator[Row]:
    for result in results:
        twin = next((entry for entry in result["entries"] if entry.get("twin")), None)
        if mine := _summary(result, "run", "webpte"):
            plain = twin["ms"]["run"]["webpte"] if twin else None
            against = [format_summary(plain), f"{mine['median'] / plain['median']:.2f}x"] if plain else []
            yield [result["name"], format_summary(mine), *against]


def _option_rows(results: list[Json]) -> Iterator[Row]:
    """For each of several `load` options, each workload's wall times and, in brackets, its kernel time."""

    def cell(entry: Json) -> str:
        wall = [f"{columns['webpte']['median']:.2f}" for columns in entry["ms"].values()]
        return " ".join([*wall, *([f"[{entry['kernelMs']:.3f}]"] if "kernelMs" in entry else [])])

    cells = [{entry["label"]: cell(entry) for entry in own_entries(result)} for result in results]
    labels = dict.fromkeys(label for by_label in cells for label in by_label)
    for label in labels if len(labels) > 1 else ():
        yield [label, *(by_label.get(label, "failed") for by_label in cells)]


def _rate_row(entry: Json) -> Row:
    if "tflops" in entry:
        return [f"{entry['kernelMs']:.3f}", f"{entry['tflops']:.1f} TFLOP/s"]
    rate, copy = entry["gbPerSecond"], entry["copyGbPerSecond"]
    return [f"{entry['kernelMs']:.3f}", f"{rate:.0f} GB/s", f"{rate / copy:.0%} of {copy:.0f} GB/s"]


def _cold_row(result: Json) -> Row:
    mine, peer = ours(result)["cold"]["ms"], (fastest(result, "run", "ort") or {}).get("cold")
    theirs = [peer["ms"], peer["ms"] - peer["startupMs"]] if peer else []
    return [f"{mine:.0f}", *(text for ms in theirs for text in (f"{ms:.0f}", f"{ms / mine:.2f}x"))]


def _plan_row(entry: Json) -> Row:
    size = entry["bytes"]
    sizes = [size["file"], size["weights"], size["activations"], size["livePeak"], entry["bufferBytes"]]
    return [
        str(entry["dispatches"]),
        str(entry["pipelines"]),
        *(f"{value / 1e6:.1f}" for value in sizes),
        f"{size['activations'] / size['livePeak']:.2f}x" if size["livePeak"] else "",
        f"{entry['error']:.0e}",
        _same_bits(entry),
    ]


def _python_row(python: Json) -> Row:
    times = [format_summary(python["inPageMs"]), format_summary(python["ms"])]
    return [*times, f"{python['overheadMs']:.2f}", f"{python['mbPerSecond']:.0f}"]


def _setting(result: Json) -> str:
    browser = [result["adapter"], result["chrome"]] if "adapter" in result else ["No browser"]
    return ", ".join([*browser, *(f"`{flag}`" for flag in result.get("flags", []))])


def format_report(results: list[Json]) -> str:
    """Results from another adapter, or with other flags, get tables of their own."""
    by_adapter: dict[str, list[Json]] = {}
    for result in results:
        by_adapter.setdefault(_setting(result), []).append(result)
    return "\n\n".join(f"### {title}\n\n{_format_tables(members)}" for title, members in by_adapter.items())


def _format_tables(results: list[Json]) -> str:
    def measuring(kind: str) -> list[Json]:
        return [result for result in results if result["measure"] == kind]

    def having(*keys: str) -> list[Json]:
        return [result for result in results if any(key in ours(result) for key in keys)]

    comparison = "webpte|ORT|Speed-up|ORT, our wait|Speed-up|ORT's form"
    sections = [
        _table(
            f"Latency, ms (p10-p90)|{comparison}",
            _latency_rows([r for r in measuring("latency") if r["group"] != "lowerings"]),
        ),
        _table(f"Generation, ms (p10-p90)|Tokens/s|{comparison}", _generation_rows(measuring("generation"))),
        _table(
            "Lowering, ms (p10-p90)|Delegated|Undelegated|Ratio",
            _lowering_rows([r for r in results if r["group"] == "lowerings"]),
        ),
        _table(
            "Kernels|ms|Rate|Against a copy",
            ([r["name"], *_rate_row(ours(r))] for r in having("tflops", "copyGbPerSecond")),
        ),
        _table(
            "Cold start, ms|webpte|ORT|Speed-up|ORT, wasm started|Speed-up",
            ([r["name"], *_cold_row(r)] for r in having("cold")),
        ),
        _table(
            "New length|Tokens|Extra ms|Pipelines compiled",
            (
                [r["name"], str(new["length"]), f"{new['extraMs']:.2f}", str(new["pipelines"])]
                for r in having("newLengths")
                for new in ours(r)["newLengths"]
            ),
        ),
        _table(
            "Plan, MB|Dispatches|Pipelines|File|Weights|Activations|Live peak|All buffers|Over peak|Error|Same bits",
            ([r["name"], *_plan_row(ours(r))] for r in having("bytes")),
        ),
        _table(
            "Generation's logits|Same bits",
            ([r["name"], _same_bits(ours(r))] for r in having("identical") if r["measure"] == "generation"),
        ),
        _table(
            "From Python, ms|In the page|Browser.run|Overhead|MB/s",
            ([r["name"], *_python_row(r["python"])] for r in results if "python" in r),
        ),
        _table("|".join(["Options, ms [in kernels]", *(r["name"] for r in results)]), _option_rows(results)),
        "\n".join(
            f"- FAILED {result['name']}, {side}: {' '.join(cause.split(_STACK_FRAME)[0].split())[:300]}"
            for result in results
            for side, cause in result["failures"].items()
        ),
    ]
    return "\n\n".join(filter(None, sections))


def format_profiles(results: list[Json]) -> str:
    return "\n\n".join(
        f"{result['name']}, {task}, {entry['label']}\n{format_profile(profile)}"
        for result in results
        for entry in result["entries"]
        for task, profile in entry.get("profiles", {"run": entry.get("profile")}).items()
        if profile
    )


def write_section(page: Path, text: str) -> None:
    """Replaces what stands between the page's two markers."""
    before, marker, rest = page.read_text().partition(START)
    _, end, after = rest.partition(END)
    if not (marker and end):
        raise SystemExit(f"{page} lacks {START} and {END}.")
    write_atomically(page, f"{before}{START}\n\n{text}\n\n{END}{after}".encode())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.results", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="what `python -m bench.run` wrote")
    parser.add_argument("--kernels", nargs="*", metavar="NAME", help="print these workloads' profiles, or all")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the tables into docs/performance.md, say")
    arguments = parser.parse_args()
    results: dict[tuple[str, str], Json] = {}
    for path in arguments.files:
        report = json.loads(path.read_text())
        if report.get("version") != VERSION:
            raise SystemExit(f"{path} is not a benchmark result of version {VERSION}.")
        results |= {(result["name"], _setting(result)): result for result in report["results"]}
    chosen = [result for result in results.values() if not arguments.kernels or result["name"] in arguments.kernels]
    text = format_report(chosen) if arguments.kernels is None else format_profiles(chosen)
    if arguments.write:
        write_section(arguments.write, text)
    else:
        print(text)


if __name__ == "__main__":
    main()
