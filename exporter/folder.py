"""A pretrained model as a folder that a page can load: the program, its tokenizer and a manifest."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge
from torch.export import ExportedProgram

from webpte.exporter.lowerings import NameInputs, serialize, with_decompositions
from webpte.exporter.manifest import replaceable_files, write_folder
from webpte.exporter.pretrained import Pretrained
from webpte.exporter.program import Program
from webpte.exporter.quantize import quantize_weights
from webpte.exporter.sizes import record_sizes
from webpte.exporter.trace import check_options, explained, trace


def export_folder(
    source: str, folder: Path, quantize: str | None, precision: str, context: int | None, progress: Callable[[str], Any]
) -> None:
    check_options(precision, quantize)
    with explained(f"transformers cannot load {source}"):
        pretrained = Pretrained(source, context)
        files = pretrained.files()
        replaceable_files(folder, ["model.pte", *files])  # before the long work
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
    write_folder(folder, files, {"task": pretrained.task, "source": name, "quantize": quantize} | generation)


@with_decompositions
def _lower(programs: Mapping[str, ExportedProgram]) -> Program:
    """Undelegated, with state that the methods share. A cache needs no first value."""
    edge = EdgeCompileConfig(_check_ir_validity=False, preserve_ops=[torch.ops.aten.linear.default])
    config = ExecutorchBackendConfig(memory_planning_pass=NameInputs(share_mutable_buffers=True))
    with explained("ExecuTorch cannot lower the model"):
        manager = to_edge(dict(programs), compile_config=edge)
        record_sizes(manager)
        return serialize(manager.to_executorch(config))
