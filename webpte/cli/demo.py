"""Open the demo in your browser."""

import os
import threading
import time
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path


def configure(parser: ArgumentParser) -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "webpte")
    parser.add_argument("--host", default="127.0.0.1", help="default: this machine only")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--cache", type=Path, default=cache, metavar="DIR", help="for exports; default: %(default)s")
    parser.add_argument("--no-open", action="store_true", help="only print the address")


def run(options: Namespace) -> None:
    from webpte.demo.site import serve_demo

    with serve_demo(options.cache.expanduser().absolute(), options.host, options.port) as address:
        print(f"The demo is at {address}\nPress Ctrl-C to stop it.", flush=True)
        if not options.no_open:  # some browsers' commands return only when the window closes
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(3600)
