"""PyTorch to .pte, fp64 goldens and the case store. torch and executorch are imported only once they are needed."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from webpte.errors import Error
from webpte.exporter.program import Program

if TYPE_CHECKING:
    import torch

__all__ = ["Program", "export", "require_executorch"]


def require_executorch() -> None:
    if not (find_spec("torch") and find_spec("executorch")):
        raise Error("Exporting needs torch and executorch: install webpte with its `export` extra.", "export")


def export(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    lowering: str = "portable",
    precision: str = "f32",
) -> Program:
    """Export `model`, in eval mode, as a .pte program. The model itself is left as it is.

    `args`, `kwargs` and `dynamic_shapes` are those of `torch.export.export`; each dynamic size needs a maximum.
    The program takes `args` and then `kwargs`, flattened, in the order given.
    `lowering` is "portable" (undelegated) or "vulkan". With `precision="f16"`, weights and arithmetic are
    float16, and float32 inputs and outputs stay float32.
    """
    require_executorch()
    from webpte.exporter.lowerings import lower
    from webpte.exporter.trace import trace

    return lower(trace(model, args, kwargs, dynamic_shapes=dynamic_shapes, precision=precision), lowering)
