"""The command line. A command is a module here: its docstring is its help, and it has `configure` and `run`."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pkgutil import iter_modules

from webpte.errors import Error

COMMANDS = [module.name for module in iter_modules(__path__) if module.name != "common"]


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with _stoppable():
            status = _run(sys.argv[1:] if argv is None else argv)
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        print("webpte: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as after `| head`. Python would try to flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def _run(argv: Sequence[str]) -> int:
    from webpte.cli.common import printable  # here, as importing takes long enough for a Ctrl-C

    parser = argparse.ArgumentParser(prog="webpte", description="Run PyTorch models in the browser.")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(command=module.run)
    # Only a command's own parser can take files after options.
    chosen = commands.choices.get(argv[0]) if argv else None
    options = chosen.parse_intermixed_args(argv[1:]) if chosen else parser.parse_args(argv)
    try:
        return int(options.command(options) or 0)
    except Error as error:
        problem = str(error)
    except SystemExit as error:  # whose status could be taken for a pass
        problem = f"The model's code called sys.exit({error.code!r}). Put that under `if __name__ == '__main__':`."
    print(printable(f"webpte: {problem}"), file=sys.stderr)
    return 1


@contextmanager
def _stoppable() -> Iterator[None]:
    """`kill` and a closed terminal clean up as Ctrl-C does."""
    is_main = threading.current_thread() is threading.main_thread()
    known = [each for each in signal.Signals if is_main and each.name in ("SIGTERM", "SIGHUP")]
    fatal = [each for each in known if signal.getsignal(each) == signal.SIG_DFL]
    try:
        for each in fatal:
            signal.signal(each, signal.default_int_handler)
        yield
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)
