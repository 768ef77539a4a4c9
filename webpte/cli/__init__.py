"""The command line. A command is a module here: its docstring is its help, and it has `configure` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pkgutil import iter_modules

from webpte.cli.common import printable
from webpte.errors import Error

COMMANDS = [module.name for module in iter_modules(__path__) if module.name != "common"]


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="webpte", description="Run PyTorch models in the browser.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(command=module.run)
    options = parser.parse_args(argv)
    try:
        return int(options.command(options) or 0)
    except Error as error:
        print(printable(f"webpte: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("webpte: interrupted", file=sys.stderr)
        return 130
