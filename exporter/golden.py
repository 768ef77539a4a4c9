"""What a module computes when every floating-point step is taken in float64."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from webpte.exporter.cases import Run
from webpte.exporter.modules import inference_copy
from webpte.tensors import to_numpy

_HALVES = (torch.float16, torch.bfloat16)


def _widen(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double()
    return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value


class _Float64(TorchDispatchMode):
    """Converting the weights is not enough: models call .float() and make float32 tensors as they go."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten._to_copy.default and kwargs.get("dtype") in _HALVES:
            return func(*args, **kwargs).double()  # rounding that the model asks for is part of its result
        return tree_map(_widen, func(*tree_map(_widen, args), **tree_map(_widen, kwargs)))


def _wide_copy(tensor: torch.Tensor) -> torch.Tensor:
    return _widen(tensor.detach().cpu()).clone()  # type: ignore[no-any-return]


def golden_runs(
    model: torch.nn.Module,
    calls: Iterable[tuple[Any, ...] | Mapping[str, Any]],
    method: str = "forward",
) -> list[Run]:
    """Call `model` on each tuple of arguments, or mapping of keyword arguments, in turn. State carries over."""
    eager, wide = inference_copy(model, torch.clone), inference_copy(model, _wide_copy)

    def call(module: torch.nn.Module, inputs: Any) -> list[Any]:
        function = module if method == "forward" else getattr(module, method)
        return tree_leaves(function(**inputs) if isinstance(inputs, Mapping) else function(*inputs))

    runs = []
    for inputs in calls:
        inputs = dict(inputs) if isinstance(inputs, Mapping) else tuple(inputs)
        wide_inputs = tree_map_only(torch.Tensor, _wide_copy, inputs)
        with torch.no_grad():
            # Only a run at the model's own precision tells the dtypes of its outputs.
            typed = call(eager, tree_map_only(torch.Tensor, lambda t: t.detach().cpu().clone(), inputs))
            with _Float64():
                expected = call(wide, wide_inputs)
        dtypes = [str(value.dtype).removeprefix("torch.") if torch.is_tensor(value) else None for value in typed]
        runs.append(Run(_arrays(tree_leaves(inputs)), _arrays(expected), dtypes, method))
    return runs


def _arrays(values: list[Any]) -> list[Any]:
    return [to_numpy(value) if torch.is_tensor(value) else value for value in values]
