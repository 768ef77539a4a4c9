"""Check a model in the browser against float64. The exit status is 3 for a mismatch, and 1 for a failure to run."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from webpte.browser import Browser
from webpte.cli.common import add_browser_arguments, add_report_argument, finish_report
from webpte.cli.export import SOURCES, add_export_arguments, check_source
from webpte.cli.run import read_arrays
from webpte.errors import Error
from webpte.exporter.loading import load_source
from webpte.report import Report
from webpte.timing import TIMING_FLAGS
from webpte.verification import verify


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", help=f"{SOURCES}; or a .pte file; or the folder of a saved case")
    add("--inputs", action="append", nargs="+", metavar="NPZ", help="one set of inputs, as .npy or .npz; repeatable")
    add("--expected", action="append", nargs="+", metavar="NPZ", help="a .pte's goldens, for each set of inputs")
    add("--data", action="append", default=[], metavar="PTD", help="a .pte's external weights; repeatable")
    add("--method", help='a .pte\'s method; default: "forward", or the only one')
    add_export_arguments(parser)
    add("--atol", type=float, help="with --rtol, replaces the default verdict")
    add("--rtol", type=float)
    add("--baseline", metavar="JSON", help="also fail if errors have grown since this report")
    add("--case-dir", metavar="DIR", help="save the first diverging op here; default: beside the report")
    add("--remote", metavar="WS", help="use the browser of a `playwright run-server --unsafe`")
    add_report_argument(parser)
    add_browser_arguments(parser)


def run(options: Namespace) -> int:
    if options.report:
        Report.check_name(options.report, options.baseline)
    baseline = Report.load(options.baseline) if options.baseline else None
    with redirect_stdout(sys.stderr):  # what the model's code prints is no part of the result
        report = _verify(options)
    return finish_report(report, baseline, options)


def _verify(options: Namespace) -> Report:
    is_saved = options.model.lower().endswith(".pte") or Path(options.model, "case.json").is_file()
    subject = _saved(options) if is_saved else _unexported(options)
    case_dir = options.case_dir or (options.report and Report.case_dir(options.report))
    with Browser(adapter=options.adapter, remote=options.remote, flags=TIMING_FLAGS) as browser:
        shared = {"atol": options.atol, "rtol": options.rtol, "case_dir": case_dir, "browser": browser}
        return verify(**subject, **shared, data=options.data, method=options.method, expected=_sets(options.expected))


def _sets(groups: list[list[str]] | None) -> list[dict[str, Any]] | None:
    return [read_arrays(paths) for paths in groups] if groups else None


def _saved(options: Namespace) -> dict[str, Any]:
    if options.quantize or options.context or (options.precision, options.lowering) != ("f32", "portable"):
        raise Error(f"{options.model} is already exported, so the options of an export cannot apply to it.")
    return {"model": options.model, "inputs": _sets(options.inputs)}


def _unexported(options: Namespace) -> dict[str, Any]:
    check_source(options.model)
    module, args, kwargs, dynamic_shapes = load_source(options.model, options.context, trust=options.trust)
    from webpte.verification.calls import calls_like

    calls = calls_like(module, args, kwargs, _sets(options.inputs) or [])
    settings = {name: getattr(options, name) for name in ("lowering", "precision", "quantize")}
    return {"model": module, "inputs": calls, "dynamic_shapes": dynamic_shapes, "name": options.model, **settings}
