"""Compare two saved reports. The exit status is 3 if the second fails, or its errors have grown beyond noise."""

from argparse import ArgumentParser, Namespace

from webpte.cli.common import add_report_argument, finish_report
from webpte.report import Report


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("baseline", help="the earlier report's .json file")
    parser.add_argument("current", help="the later report's .json file")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_report_argument(parser)


def run(options: Namespace) -> int:
    if options.report:
        Report.check_name(options.report, options.baseline)
    return finish_report(Report.load(options.current), Report.load(options.baseline), options)
