"""Arguments and wording that several commands share."""

from argparse import ArgumentParser
from collections.abc import Sequence

from webpte.browser import ADAPTERS


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a .pte file")
    parser.add_argument("--data", action="append", default=[], metavar="PTD", help="external weights; repeatable")
    add_browser_arguments(parser)


def add_browser_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--adapter", choices=ADAPTERS, help="default: WEBPTE_ADAPTER, or else auto")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def tensor_type(dtype: object, shape: Sequence[int]) -> str:
    return f"{dtype}{list(shape)}"


def printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
