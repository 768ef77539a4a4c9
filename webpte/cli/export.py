"""Export a model: a transformers model as a folder with its tokenizer, or any other as a .pte file."""

import json
import sys
import time
from argparse import ArgumentParser, Namespace
from pathlib import Path

from webpte.cli.common import printable
from webpte.errors import Error
from webpte.exporter import export, export_pretrained
from webpte.exporter.loading import is_pretrained, load_source
from webpte.exporter.manifest import MANIFEST, read_manifest
from webpte.exporter.options import PRECISIONS, QUANTIZATIONS

SOURCES = "a name on the Hugging Face Hub, a checkpoint's folder, a .pt2 file, or file.py:factory"


def add_export_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--quantize", choices=QUANTIZATIONS, help="store the weights as integers")
    parser.add_argument("--precision", choices=PRECISIONS, default="f32", help="of the floats; default: f32")
    parser.add_argument("--lowering", choices=("portable", "vulkan"), default="portable", help="default: portable")
    parser.add_argument("--context", type=int, metavar="TOKENS", help="the most tokens that a text model holds")
    parser.add_argument("--trust", action="store_true", help="read a .pt2 file, which can run any code")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", help=f"{SOURCES}, which returns (model, args[, kwargs[, dynamic_shapes]])")
    parser.add_argument("-o", "--output", required=True, type=Path, help="the folder or .pte file to write")
    add_export_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(options: Namespace) -> None:
    started = time.monotonic()

    def progress(stage: str) -> None:
        print(printable(f"[{time.monotonic() - started:3.0f} s] {stage}"), file=sys.stderr, flush=True)

    output, shared = options.output, {"precision": options.precision, "quantize": options.quantize}
    if is_pretrained(options.model):
        if options.lowering != "portable":
            raise Error("A transformers model is exported with the portable lowering only.")
        if output.suffix == ".pte":
            raise Error(
                f"A transformers model is exported as a folder, so name one, such as {output.with_suffix('')}/."
            )
        export_pretrained(options.model, output, context=options.context, progress=progress, **shared)
        files = [output / name for name in [*read_manifest(output / MANIFEST, "files")["files"], MANIFEST]]
    else:
        files = [output if output.suffix == ".pte" else output / "model.pte"]
        progress(f"Loading {options.model}")
        module, args, kwargs, shapes = load_source(options.model, options.context, trust=options.trust)
        progress("Exporting")
        export(module, args, kwargs, dynamic_shapes=shapes, lowering=options.lowering, **shared).save(files[0])
    sizes = {str(file): file.stat().st_size for file in files}
    if options.json:
        print(json.dumps({"files": sizes, "seconds": round(time.monotonic() - started, 1)}))
        return
    for name, size in sizes.items():
        print(printable(f"{size / 1e6:8.2f} MB  {name}"))
