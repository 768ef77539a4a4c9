"""PyTorch to .pte, fp64 goldens and the case store. torch and executorch are imported only once they are needed."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webpte.exporter.extras import require_executorch, require_transformers
from webpte.exporter.program import Program
from webpte.files import StrPath

if TYPE_CHECKING:
    import torch

__all__ = ["Program", "export", "export_pretrained"]


def export(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    lowering: str = "portable",
    precision: str = "f32",
    quantize: str | None = None,
) -> Program:
    """Export `model`, in eval mode, as a .pte program. The model itself is left as it is.

    `args`, `kwargs` and `dynamic_shapes` are those of `torch.export.export`; each dynamic size needs a maximum.
    The program takes `args` and then `kwargs`, flattened, in the order given.
    `lowering` is "portable" (undelegated) or "vulkan". With `precision="f16"`, weights and arithmetic are
    float16, and float32 inputs and outputs stay float32. `quantize` is "int8" or "int4": the weights of linears,
    embeddings and convolutions are then stored as integers, in the file and on the GPU.
    """
    require_executorch()
    from webpte.exporter.lowerings import lower
    from webpte.exporter.trace import trace

    program = trace(model, args, kwargs, dynamic_shapes=dynamic_shapes, precision=precision, quantize=quantize)
    return lower(program, lowering)


def export_pretrained(
    source: StrPath,
    folder: StrPath,
    *,
    quantize: str | None = None,
    precision: str = "f32",
    context: int | None = None,
    progress: Callable[[str], Any] | None = None,
) -> Path:
    """Write a transformers model, given by its name on the Hub or its folder, to `folder` with its tokenizer.

    `context` is the most tokens that the model holds at once. `progress` is told of each stage as it starts.
    """
    require_transformers()
    from webpte.exporter.folder import export_folder

    export_folder(os.fspath(source), Path(folder), quantize, precision, context, progress or (lambda _: None))
    return Path(folder)
