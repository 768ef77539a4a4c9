"""A module to an ExportedProgram, refusing what would run differently in the browser."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_map_only

from webpte.errors import Error
from webpte.exporter.modules import compact, inference_copy, named_tensors
from webpte.exporter.options import PRECISIONS, QUANTIZATIONS


def check_options(precision: str, quantize: str | None) -> None:
    if precision not in PRECISIONS:
        raise Error(f"Unknown precision {precision!r}: choose from {', '.join(PRECISIONS)}.")
    if quantize is not None and quantize not in QUANTIZATIONS:
        raise Error(f"Unknown quantization {quantize!r}: choose from {', '.join(QUANTIZATIONS)}.")


@contextmanager
def explained(failure: str) -> Iterator[None]:
    """torch and executorch raise every kind of exception for a model that they cannot take."""
    try:
        with warnings.catch_warnings():
            # Neither is the user's concern: the first is torch's own use of its API, and we save the state.
            warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
            warnings.filterwarnings("ignore", "Mutation on a buffer", UserWarning)
            yield
    except Error:
        raise
    except Exception as error:
        raise Error(f"{failure}: {type(error).__name__}: {error}", "export") from error


def trace(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    precision: str = "f32",
    quantize: str | None = None,
) -> ExportedProgram:
    if not isinstance(model, torch.nn.Module):
        raise Error(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    if not isinstance(args, tuple | list):
        raise Error(f"The example inputs must be a tuple such as (x,), not {type(args).__name__}.")
    check_options(precision, quantize)
    with explained("torch.export cannot trace the model"):
        # One tensor passed twice would be traced as one input, and a view's strides would be baked into the file.
        args, kwargs = tree_map_only(
            torch.Tensor, lambda t: t.detach().cpu().clone(), (tuple(args), dict(kwargs or {}))
        )
        args, kwargs = tree_map_only(torch.Tensor, _standard_layout, (args, kwargs))
        module = _half_copy(model) if precision == "f16" else inference_copy(model, compact)
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    program.constants.update(tree_map_only(torch.Tensor, compact, program.constants))
    _refuse_float64(program)
    _refuse_unbounded_inputs(program)
    if quantize:
        from webpte.exporter.quantize import quantize_weights

        quantize_weights([program], quantize)
    return program


def _standard_layout(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_contiguous(memory_format=torch.channels_last) else tensor.contiguous()


def _half_copy(model: torch.nn.Module) -> torch.nn.Module:
    for name, tensor in named_tensors(model):
        if tensor.dtype == torch.float32 and (tensor.half().isinf() & tensor.isfinite()).any():
            raise Error(f'{name} holds values beyond the range of float16: export with precision="f32".', "export")

    def cast(values: Any, source: torch.dtype, target: torch.dtype) -> Any:
        return tree_map_only(torch.Tensor, lambda t: t.to(target) if t.dtype == source else t, values)

    module = inference_copy(model, lambda t: compact(cast(t, torch.float32, torch.float16)))
    # Hooks, unlike a wrapper, keep the signature that `dynamic_shapes` refers to.
    module.register_forward_pre_hook(lambda _, *inputs: cast(inputs, torch.float32, torch.float16), with_kwargs=True)
    module.register_forward_hook(lambda _, __, outputs: cast(outputs, torch.float16, torch.float32))
    return module


def _refuse_float64(program: ExportedProgram) -> None:
    for node in program.graph.nodes:
        if any(getattr(value, "dtype", None) == torch.float64 for value in tree_leaves(node.meta.get("val"))):
            raise Error(
                f"{node.name} is float64, which WebGPU lacks. Convert the model and its inputs with .float(), "
                "and replace any .double() or dtype=torch.float64 inside it.",
                "unsupported",
            )


def _refuse_unbounded_inputs(program: ExportedProgram) -> None:
    """ExecuTorch would quietly take the example's size as the maximum."""
    for node in program.graph.find_nodes(op="placeholder"):
        for dim, size in enumerate(getattr(node.meta.get("val"), "shape", ())):
            if isinstance(size, torch.SymInt) and not size.node.shape_env.bound_sympy(size.node.expr).upper.is_Integer:
                raise Error(
                    f"Dimension {dim} of {node.name} is dynamic and has no maximum, which a .pte file needs: "
                    'declare it as torch.export.Dim("name", max=...).',
                    "export",
                )
