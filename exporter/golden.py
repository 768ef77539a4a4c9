"""What a module computes when every floating-point step is taken in float64."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from webpte.exporter.cases import Noise, Run
from webpte.exporter.modules import inference_copy, named_tensors, unpacked
from webpte.tensors import to_numpy

# The quantization ops and grouped_mm refuse float64. ExecuTorch's attention only logs it, and returns unwritten memory.
_WITHOUT_FLOAT64 = ("quantized_decomposed", "llama")
_HALVES = (torch.float16, torch.bfloat16)
# The error of an output with fewer elements may be small by luck, so it is sampled several times.
_FEW_ELEMENTS = 64
_MORE_SAMPLES = 4


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


Inputs = Call | Sequence[Any] | Mapping[str, Any]


def widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value if (dtype := widen(value.dtype)) == value.dtype else value.to(dtype)
    if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
        return torch.complex128 if value.is_complex else torch.float64
    return value


def _in_float32(func: Any, args: Any, kwargs: Any) -> Any:
    narrow, named = tree_map_only(torch.Tensor, lambda t: t.float() if t.is_floating_point() else t, (args, kwargs))
    results = func(*narrow, **named)
    parameters = func._schema.arguments if isinstance(func, OpOverload) else ()
    for parameter, wide, copy in zip(parameters, args, narrow, strict=False):
        if parameter.is_write:
            wide.copy_(copy)
    return tree_map(widen, results)


class _Float64(TorchDispatchMode):
    """Converting the weights is not enough: models call .float() and make float32 tensors as they go."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten._to_copy.default and kwargs.get("dtype") in _HALVES:
            return func(*args, **kwargs).double()  # rounding that the model asks for is part of its result
        if func is torch.ops.aten.view.dtype and args[0].is_floating_point() != args[1].is_floating_point:
            return widen(func(args[0].float() if args[0].is_floating_point() else args[0], args[1]))  # float32's bits
        # A functionalized graph calls an op that writes to its arguments through a wrapper.
        op = args[0] if args and isinstance(args[0], OpOverload) else func
        if getattr(op, "namespace", None) in _WITHOUT_FLOAT64 or op is torch.ops.aten._grouped_mm.default:
            return _in_float32(func, args, kwargs)
        return tree_map(widen, func(*tree_map(widen, args), **tree_map(widen, kwargs)))


@contextmanager
def running(*, wide: bool) -> Iterator[None]:
    # torch.cond and its kin would call the compiler, which cannot work under a dispatch mode.
    mode = _Float64() if wide else nullcontext()  # type: ignore[no-untyped-call]
    # nn.TransformerEncoder's fast path, which no export takes, gives zeros for padded positions.
    plain = patch("torch.backends.mha._is_fastpath_enabled", False)
    with torch.no_grad(), torch.compiler.set_stance("force_eager"), plain, mode:
        yield


def as_call(inputs: Inputs) -> Call:
    if isinstance(inputs, Call):
        return inputs
    return Call((), dict(inputs)) if isinstance(inputs, Mapping) else Call(tuple(inputs), {})


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def coarsest_dtype(values: Iterable[Any]) -> str:
    dtypes = {value.dtype for value in values if torch.is_tensor(value)}
    return dtype_name(next((dtype for dtype in reversed(_HALVES) if dtype in dtypes), torch.float32))


def _in_range(values: torch.Tensor) -> torch.Tensor:
    return values.where(values.float().isfinite(), 0)


def measure_noise(samples: Iterable[Any], golden: Any, dtype: str) -> Noise | None:
    """The largest errors among PyTorch's own results. Where it overflowed, it excuses nothing."""
    if not (torch.is_tensor(golden) and golden.is_floating_point() and golden.numel()):
        return None
    errors = [_in_range(sample - golden) for sample in samples if sample.shape == golden.shape]
    size = float(_in_range(golden).norm()) or 1.0
    l2 = max((float(error.norm()) / size for error in errors), default=0.0)
    return Noise(dtype, l2, max((float(error.abs().max()) for error in errors), default=0.0))


def golden_runs(
    model: torch.nn.Module,
    calls: Iterable[Inputs],
    method: str = "forward",
    *,
    native: torch.nn.Module | None = None,
    written_inputs: Sequence[int] = (),
) -> list[Run]:
    """Call `model` on each tuple of arguments, or mapping of keyword arguments, in turn. State carries over.

    `native`, by default the model, gives the outputs' dtypes and PyTorch's own error. A .pte returns the inputs
    that it overwrites before its outputs: `written_inputs` are their positions among the flattened inputs.
    """
    native = model if native is None else native
    all_calls = [as_call(inputs) for inputs in calls]

    def replay(module: torch.nn.Module, convert: Callable[[torch.Tensor], torch.Tensor], wide: bool = False) -> Any:
        copy = inference_copy(module, convert)
        function = copy if method == "forward" else getattr(copy, method)
        for call in all_calls:
            args, kwargs = call = tree_map_only(torch.Tensor, _wide_copy if wide else _copy, call)
            with running(wide=wide):
                outputs = function(*args, **kwargs)
            # Copies, because an output may be a buffer that the next call overwrites.
            written = [tree_leaves(call)[position] for position in written_inputs]
            yield tree_map_only(torch.Tensor, lambda t: _copy(as_pairs(t)), [*written, *tree_leaves(unpacked(outputs))])

    goldens, samples = [*replay(model, _wide_copy, wide=True)], [[*replay(native, _copy)]]
    is_small = any(torch.is_tensor(value) and value.numel() < _FEW_ELEMENTS for value in tree_leaves(goldens))
    if is_small and (weights := {weight.data_ptr() for weight in native.parameters() if weight.is_floating_point()}):
        generator = torch.Generator().manual_seed(0)

        def nudge(tensor: torch.Tensor) -> torch.Tensor:
            return _nudged(tensor, generator) if tensor.data_ptr() in weights else _copy(tensor)

        samples += [[*replay(native, nudge)] for _ in range(_MORE_SAMPLES)]
    dtype = coarsest_dtype(tree_leaves([[tensor for _, tensor in named_tensors(native)], all_calls, samples[0]]))
    runs = []
    for call, expected, *typed in zip(all_calls, goldens, *samples, strict=True):
        dtypes = [dtype_name(value.dtype) if torch.is_tensor(value) else None for value in typed[0]]
        noise = [measure_noise(results, golden, dtype) for golden, *results in zip(expected, *typed, strict=True)]
        runs.append(Run(_arrays(tree_leaves(call)), _arrays(expected), dtypes, method, noise))
    return runs


def as_pairs(tensor: torch.Tensor) -> torch.Tensor:
    """As the runtime takes and gives it: a complex number is a pair of floats."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().clone()


def _wide_copy(tensor: torch.Tensor) -> torch.Tensor:
    return widen(_copy(tensor))  # type: ignore[no-any-return]


def _nudged(weight: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Half of the elements move one step towards zero, so that everything after them rounds differently."""
    moves = (torch.rand(weight.shape, generator=generator) < 0.5) & weight.isfinite()
    return weight.nextafter(torch.zeros_like(weight)).where(moves, weight)


def _arrays(values: list[Any]) -> list[Any]:
    return [to_numpy(as_pairs(value)) if torch.is_tensor(value) else value for value in values]
