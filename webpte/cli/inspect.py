"""Show a .pte file's methods, inputs and ops, and the dispatches and GPU bytes that they compile to."""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from webpte.browser import Browser
from webpte.cli.common import add_model_arguments, printable
from webpte.tensors import tensor_type


def configure(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--dispatches", action="store_true", help="list every dispatch, with the ops fused into it")


def run(options: Namespace) -> None:
    with Browser(adapter=options.adapter) as browser, browser.load(options.model, data=options.data) as model:
        methods = [signature | model.describe(method=name) for name, signature in model.methods.items()]
    if options.json:
        print(json.dumps({"adapter": asdict(browser.adapter), "methods": methods}))
        return
    print(f"adapter: {browser.adapter}")
    for method in methods:
        print(printable("\n".join(["", *_lines(method, options.dispatches)])))


def _lines(method: dict[str, Any], each_dispatch: bool) -> Iterator[str]:
    yield f"method {method['name']}"
    for side in ("input", "output"):
        yield from (f"  {side} {index}: {_value(spec)}" for index, spec in enumerate(method[f"{side}s"]))
    yield f"  ops: {_counts(method['ops'])}"
    yield f"  dispatches: {_counts(Counter(dispatch['kernel'] for dispatch in method['dispatches']))}"
    for dispatch in method["dispatches"] if each_dispatch else ():
        yield f"    {dispatch['kernel']} {dispatch['shape']}: {', '.join(dispatch['ops'])}"
    yield f"  pipelines: {method['pipelines']}"
    parts = [f"{part} {method['bytes'][part]:,}" for part in ("weights", "activations", "state")]
    yield f"  GPU bytes: {', '.join(parts)}"


def _value(spec: dict[str, Any]) -> str:
    if spec["kind"] == "tensor":
        name = f"{spec['name']} " if spec.get("name") else ""
        least = f", {spec['least']} at least" if "least" in spec else ""
        return name + tensor_type(spec["dtype"], spec["shape"]) + (f" at most{least}" if spec["dynamic"] else "")
    if spec["kind"] == "list":
        return f"[{', '.join(map(_value, spec['items']))}]"
    return str(spec["type"]) if spec["kind"] == "scalar" else f"constant {spec['value']!r}"


def _counts(counts: Mapping[str, int]) -> str:
    each = ", ".join(f"{name} {count}" for name, count in Counter(counts).most_common())
    return f"{sum(counts.values())} ({each})" if counts else "0"
