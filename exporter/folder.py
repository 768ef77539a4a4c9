"""A pretrained model as a folder that a page can load: the program, its tokenizer and a manifest."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge
from executorch.exir.passes import MemoryPlanningPass
from torch.export import ExportedProgram

from webpte.errors import Error
from webpte.exporter.lowerings import serialize
from webpte.exporter.pretrained import Pretrained
from webpte.exporter.program import Program
from webpte.exporter.quantize import quantize_weights
from webpte.exporter.trace import check_options, explained, trace
from webpte.files import write_atomically

MANIFEST = "webpte.json"
VERSION = 1


def export_folder(
    source: str, folder: Path, quantize: str | None, precision: str, context: int | None, progress: Callable[[str], Any]
) -> None:
    check_options(precision, quantize)
    with explained(f"transformers cannot load {source}"):
        pretrained = Pretrained(source, context)
        files = pretrained.files()
        _refuse_to_overwrite(folder, ["model.pte", *files])
        progress(f"Loading {source}")
        # transformers knows which parts of a language model, such as its rotary frequencies, must stay in float32.
        model = pretrained.load(torch.float16 if precision == "f16" and pretrained.generates else torch.float32)
        generation = {"generation": pretrained.generation(model)} if pretrained.generates else {}
        methods = pretrained.methods(model)
    progress("Tracing")
    cast = "f32" if pretrained.generates else precision
    programs = {
        name: trace(method.module, method.args, dynamic_shapes=method.dynamic_shapes, precision=cast)
        for name, method in methods.items()
    }
    if quantize:
        progress(f"Quantizing to {quantize}")
        quantize_weights(programs.values(), quantize)
    progress("Lowering")
    files = {"model.pte": _lower(programs).pte} | files
    progress(f"Writing {folder}")
    name = Path(source).resolve().name if Path(source).is_dir() else source
    manifest = {"version": VERSION, "task": pretrained.task, "source": name, "quantize": quantize, "files": [*files]}
    for file, content in (files | {MANIFEST: json.dumps(manifest | generation).encode()}).items():
        write_atomically(folder / file, content)


def _refuse_to_overwrite(folder: Path, names: list[str]) -> None:
    """The folder may be the checkpoint's own."""
    if folder.exists() and not folder.is_dir():
        raise Error(f"{folder} is a file, and a pretrained model is exported as a folder.", "io")
    taken = [name for name in names if (folder / name).exists()]
    if taken and not (folder / MANIFEST).exists():
        raise Error(f"{folder} holds a {taken[0]} that no export wrote. Choose another folder.", "io")


def _lower(programs: Mapping[str, ExportedProgram]) -> Program:
    """Undelegated, with state that the methods share. A cache needs no first value."""
    edge = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=[torch.ops.aten.linear.default])
    config = ExecutorchBackendConfig(memory_planning_pass=MemoryPlanningPass(share_mutable_buffers=True))
    with explained("ExecuTorch cannot lower the model"):
        return serialize(to_edge(dict(programs), compile_config=edge).to_executorch(config))
