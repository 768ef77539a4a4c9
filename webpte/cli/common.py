"""Arguments and wording that several commands share."""

import sys
from argparse import ArgumentParser, Namespace

from webpte.browser import ADAPTERS
from webpte.report import Report

MISMATCH = 3  # an exit status that neither a failure to run (1) nor a usage error (2) gives


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a .pte file")
    parser.add_argument("--data", action="append", default=[], metavar="PTD", help="external weights; repeatable")
    add_browser_arguments(parser)


def add_browser_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", choices=ADAPTERS, help="default: WEBPTE_ADAPTER, or else auto")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_report_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="HTML", help="write the report here, with .json and .md beside it")


def finish_report(report: Report, baseline: Report | None, options: Namespace) -> int:
    try:
        report = report if baseline is None else report.against(baseline)
    finally:  # an unrelated baseline must not cost the results
        print(report.to_json() if options.json else printable(str(report)))
        if options.report:
            report.save(options.report)
    return 0 if report.passed else MISMATCH


def printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal or be beyond its encoding."""
    plain = "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
    return plain.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
