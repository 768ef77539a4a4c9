"""PyTorch to .pte, fp64 goldens and the case store. torch and executorch are imported only once they are needed."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webpte.errors import Error
from webpte.exporter.program import Program
from webpte.files import StrPath

if TYPE_CHECKING:
    import torch

__all__ = ["Program", "export", "export_pretrained", "require_executorch", "require_transformers"]

PRECISIONS = ("f32", "f16")
QUANTIZATIONS = ("int8", "int4")


def _is_news(record: logging.LogRecord) -> bool:
    """Importing torchao reports CUDA kernels that no export needs, and its own use of torch."""
    return not re.match(r"Failed to load .*torchao|<enum .* is an Enum subclass", record.getMessage())


def require_executorch() -> None:
    for name in ("torchao", "torch.utils._pytree"):
        logging.getLogger(name).addFilter(_is_news)
    if not (find_spec("torch") and find_spec("executorch")):
        raise Error("Exporting needs torch and executorch: install webpte with its `export` extra.", "export")


def require_transformers() -> None:
    require_executorch()
    if not find_spec("transformers"):
        raise Error("A pretrained model needs transformers: install webpte with its `transformers` extra.", "export")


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
