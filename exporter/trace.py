"""A module to an ExportedProgram, refusing what would run differently in the browser."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch._dynamo.exc import UserError
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._pytree import tree_leaves, tree_map_only

from webpte.errors import Error
from webpte.exporter.assumptions import refuse_unbounded, settle_assumptions
from webpte.exporter.decompositions import extended
from webpte.exporter.doubles import fold_doubles, is_double
from webpte.exporter.half import MixedOperands, half_copy
from webpte.exporter.modules import compact, inference_copy, unpacked
from webpte.exporter.options import PRECISIONS, QUANTIZATIONS
from webpte.exporter.pairs import uses_complex, with_pairs
from webpte.exporter.stand_ins import StandIns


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
            # None is the user's concern: the first two are torch's own doing, and we save the state.
            warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights", UserWarning)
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
        module = half_copy(model) if precision == "f16" else inference_copy(model, compact)
        module.register_forward_hook(lambda _, __, outputs: unpacked(outputs), prepend=True)
        with StandIns(), MixedOperands() if precision == "f16" else nullcontext(), _without_looking_at_values():
            program, is_proved = _export(module, args, kwargs, dynamic_shapes)
        program.constants.update(tree_map_only(torch.Tensor, compact, program.constants))
    refuse_unbounded(program)
    if not is_proved:
        settle_assumptions(program)
    if quantize:
        from webpte.exporter.quantize import quantize_weights

        quantize_weights([program], quantize)
    if any(map(is_double, program.graph.nodes)):
        with explained("The model's float64 constants cannot be computed"):
            program = decomposed(program)
            fold_doubles(program)
    if uses_complex(program):
        with explained("The model's complex numbers cannot be exported"):
            return with_pairs(decomposed(program))
    return program


def _export(module: torch.nn.Module, args: Any, kwargs: Any, shapes: Any) -> tuple[ExportedProgram, bool]:
    """The program, and whether PyTorch has proved it right for all the declared sizes."""
    export = partial(torch.export.export, module, args, kwargs, dynamic_shapes=shapes)
    try:
        program = export()
    except UserError as error:
        if "generated guard" not in str(error):
            raise
        with patch.object(ShapeEnv, "cleanup"):  # which would forget where each assumption was made
            return export(prefer_deferred_runtime_asserts_over_guards=True), False
    return program, not any(isinstance(each, type(torch.export.Dim.AUTO)) for each in tree_leaves(shapes))


def decomposed(program: ExportedProgram) -> ExportedProgram:
    """The ops that a file would have."""
    core: ExportedProgram = program.run_decompositions(extended(torch.export.default_decompositions()))
    for node in core.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_tensor_metadata.default):
        core.graph.erase_node(node)
    core.graph.eliminate_dead_code()
    core.graph_module.recompile()
    return core


@contextmanager
def _without_looking_at_values() -> Iterator[None]:
    """A trace has none. Distributions check their arguments, and nn.Transformer looks whether a mask is causal."""
    with (
        patch("torch.distributions.Distribution._validate_args", False),
        patch("torch.nn.modules.transformer._detect_is_causal_mask", lambda _, is_causal=None, *__: bool(is_causal)),
    ):
        yield


def _standard_layout(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.is_contiguous(memory_format=torch.channels_last) else tensor.contiguous()
