"""Write a model, the runtime and a page to a folder that works on any static host."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from webpte.cli.common import printable
from webpte.errors import Error


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a .pte file, or a folder from `webpte export`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder to write")
    parser.add_argument("--data", type=Path, action="append", default=[], metavar="PTD", help="external weights")
    # The strictest common hosts allow 25 MiB.
    parser.add_argument("--part-size", type=float, default=20, metavar="MB", help="of the model's parts; default: 20")
    parser.add_argument("--pyodide", action="store_true", help="add the wheel for Python in the page")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(options: Namespace) -> None:
    from webpte.bundle import write_bundle

    if not 0.001 <= options.part_size <= 2000:
        raise Error("--part-size must be from 0.001 to 2000 MB.")
    site = options.output
    names = write_bundle(options.model, site, options.data, int(options.part_size * 1e6), pyodide=options.pyodide)
    sizes = {name: (site / name).stat().st_size for name in names}
    if options.json:
        print(json.dumps({"folder": str(site), "files": sizes}))
        return
    print(printable(f"{site} holds the bundle: {len(sizes)} files, {sum(sizes.values()) / 1e6:.1f} MB."))
    print("Upload it, or try it with `python -m http.server --bind localhost` in that folder.")
