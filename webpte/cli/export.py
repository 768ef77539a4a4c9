"""Export a model: a transformers model as a folder with its tokenizer, or any other as a .pte file."""

import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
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


def check_source(name: str) -> None:
    """Anything else is taken for a checkpoint, and a name that is no folder is sent to the Hub."""
    if is_pretrained(name) and os.path.isfile(name):
        cure = "For other files, such as weights or ONNX, write a function that builds the PyTorch model."
        raise Error(f"{name} is a file, and a model to export must be {SOURCES}. {cure}", "bad-file")
    if os.path.isfile(Path(name, MANIFEST)):
        raise Error(f"{name} is exported already. Name the checkpoint that it came from, or its model.pte.")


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
    check_source(options.model)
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
        if files[0].name == "model.pte" and os.path.isfile(files[0].with_name(MANIFEST)):
            raise Error(f"{files[0]} belongs with the {MANIFEST} beside it. Choose another folder or name.", "io")
        progress(f"Loading {options.model}")
        with redirect_stdout(sys.stderr):  # what the model's code prints is no part of the result
            module, args, kwargs, shapes = load_source(options.model, options.context, trust=options.trust)
            progress("Exporting")
            program = export(module, args, kwargs, dynamic_shapes=shapes, lowering=options.lowering, **shared)
        program.save(files[0])
    sizes = {str(file): file.stat().st_size for file in files}
    if options.json:
        print(json.dumps({"files": sizes, "seconds": round(time.monotonic() - started, 1)}))
        return
    for name, size in sizes.items():
        print(printable(f"{size / 1e6:8.2f} MB  {name}"))
