"""Time a .pte file in the browser, as a whole and kernel by kernel."""

import json
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import asdict
from typing import Any

import numpy as np

from webpte.browser import Browser
from webpte.cli.common import add_model_arguments, printable
from webpte.cli.run import read_arrays
from webpte.errors import Error
from webpte.model import Model
from webpte.tensors import tensor_type
from webpte.timing import PROFILE_RUNS, TIMING_FLAGS, format_profile, format_summary, median_profile, summarize

# Without --repeats, runs go on until there are this many or they have taken this long.
DEFAULT_RUNS, DEFAULT_SECONDS = 40, 3
MAX_GENERATED_ELEMENTS = 1 << 27


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("inputs", nargs="*", help=".npy and .npz files; default: normal floats, and ones for the rest")
    parser.add_argument("--method", help='default: "forward", or the only method')
    parser.add_argument(
        "--shape",
        type=_shape,
        action="append",
        default=[],
        help="such as 1x128: of each generated tensor in order, or once for all; default: the file's upper bounds",
    )
    parser.add_argument("--repeats", type=count, help=f"default: {DEFAULT_RUNS}, or what fits in {DEFAULT_SECONDS} s")


def run(options: Namespace) -> None:
    given = read_arrays(options.inputs)
    if given and options.shape:
        raise Error("--shape is for generated inputs: leave it out, or leave out the input files.")
    with Browser(adapter=options.adapter, flags=TIMING_FLAGS) as browser:
        started = time.perf_counter()
        model = browser.load(options.model, data=options.data)
        signature = model.signature(options.method)
        load_ms = 1000 * (time.perf_counter() - started)
        inputs = model.arrange(given, options.method) if given else _generate(signature["inputs"], options.shape)
        first, *times = _time_runs(model, inputs, options.method, options.repeats)
        profiles = []
        for _ in range(min(len(times), PROFILE_RUNS) if "timestamp-query" in browser.adapter.features else 0):
            model.reset()
            profiles.append(model.profile(*inputs, method=options.method))
    result: dict[str, Any] = {
        "adapter": asdict(browser.adapter),
        "method": signature["name"],
        "inputs": [tensor_type(value.dtype, value.shape) for value in inputs if isinstance(value, np.ndarray)],
        "firstResultMs": load_ms + first,
        "ms": summarize(times),
        "profile": median_profile(profiles) if profiles else None,
    }
    if options.json:
        print(json.dumps(result))
        return
    print(f"adapter: {browser.adapter}")
    print(printable(f"{result['method']}({', '.join(result['inputs'])})"))
    print(f"load and first run: {result['firstResultMs']:.0f} ms")
    print(f"run: {format_summary(result['ms'])} ms, the median (p10-p90) of {len(times)}\n")
    print(printable(format_profile(result["profile"])) if profiles else "This adapter cannot time single kernels.")


def _time_runs(model: Model, inputs: list[Any], method: str | None, repeats: int | None) -> list[float]:
    """The first run, which compiles, and then the timed ones. Each starts from the file's own state."""
    times: list[float] = []
    while len(times) <= (repeats or DEFAULT_RUNS) and (repeats or sum(times[1:]) < 1000 * DEFAULT_SECONDS):
        model.reset()
        model.run(*inputs, method=method)
        times.append(model.last_run_ms or 0)
    return times


def _generate(specs: list[dict[str, Any]], shapes: list[list[int]]) -> list[Any]:
    """Ones suit token ids, masks and most indices alike."""
    tensors = [spec for spec in specs if spec["kind"] == "tensor"]
    if len(shapes) not in (0, 1, len(tensors)):
        raise Error(f"The method takes {len(tensors)} tensors: give one --shape for each, or one for all.")
    chosen = iter(shapes * len(tensors))
    random = np.random.default_rng(0)
    inputs = []
    for spec in specs:
        if spec["kind"] != "tensor":
            inputs.append(
                spec["value"] if spec["kind"] == "constant" else {"float": 1.0, "bool": True}.get(spec["type"], 1)
            )
            continue
        shape = next(chosen, spec["shape"])
        if np.prod(shape, dtype=float) > MAX_GENERATED_ELEMENTS:
            raise Error(f"An input of shape {shape} is too large to generate: give a smaller --shape.", "limit")
        is_float = "float" in spec["dtype"]
        inputs.append(random.standard_normal(shape, np.float32) if is_float else np.ones(shape, spec["dtype"]))
    return inputs


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _shape(text: str) -> list[int]:
    return [count(size) for size in text.replace(",", "x").split("x")]
