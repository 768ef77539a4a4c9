"""A model in float16. It may go on making float32 tensors, which many functions refuse to mix with float16."""

import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from webpte.errors import Error
from webpte.exporter.modules import compact, inference_copy, named_tensors

_LARGEST = torch.finfo(torch.float16).max

_PRODUCTS = """
    linear bilinear matmul __matmul__ mm bmm mv dot addmm baddbmm einsum tensordot multi_head_attention_forward
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    lstm gru rnn_tanh rnn_relu lstm_cell gru_cell embedding_bag
"""
_SENSITIVE = "layer_norm group_norm batch_norm instance_norm rms_norm prelu grid_sample lerp cross"
_WRITES = "__setitem__ index_put index_add index_copy scatter scatter_add scatter_reduce masked_scatter"
# What a function's operands become where they are of both types. None is the first one's type.
_COMMON_TYPES: dict[str, torch.dtype | None] = {
    **dict.fromkeys(_PRODUCTS.split(), torch.float16),
    **dict.fromkeys(_SENSITIVE.split(), torch.float32),
    **dict.fromkeys(_WRITES.split()),
}
# The CPU has these in float32 alone.
_NEVER_HALF = ("stft", "fft_", "view_as_complex", "complex", "polar", "cdist", "linalg_inv", "inverse", "linalg_solve")


def _cast(values: Any, source: torch.dtype, target: torch.dtype) -> Any:
    return tree_map_only(torch.Tensor, lambda t: t.to(target) if t.dtype == source else t, values)


def _narrow(values: Any) -> Any:
    return _cast(values, torch.float32, torch.float16)


def _widen(values: Any) -> Any:
    return _cast(values, torch.float16, torch.float32)


def half_copy(model: torch.nn.Module) -> torch.nn.Module:
    """It takes and gives float32, and must be called under `MixedOperands`."""
    for name, tensor in named_tensors(model):
        if tensor.dtype == torch.float32 and (tensor.half().isinf() & tensor.isfinite()).any():
            raise Error(f'{name} holds values beyond the range of float16: export with precision="f32".', "export")
    module = inference_copy(model, lambda t: compact(_narrow(t)))
    # Hooks, unlike a wrapper, keep the signature that `dynamic_shapes` refers to.
    module.register_forward_pre_hook(lambda _, *inputs: _narrow(inputs), with_kwargs=True)
    module.register_forward_hook(lambda _, __, outputs: _widen(outputs))
    return module


def _in_range(fill: float) -> float:
    """A mask's -1e9 stands for any large number."""
    return math.copysign(_LARGEST, fill) if _LARGEST < abs(fill) < math.inf else fill


def _agreeing(name: str, args: Any, kwargs: Any) -> Any:
    if name.startswith(_NEVER_HALF):
        return _widen((args, kwargs))
    if name == "masked_fill" and args and args[0].dtype == torch.float16:
        return tree_map_only((int, float), _in_range, (args, kwargs))
    if name == "scaled_dot_product_attention":  # whose mask may stay float32
        return (*_agreeing("matmul", args[:3], {})[0], *args[3:]), kwargs
    if name in _COMMON_TYPES:
        dtypes = [leaf.dtype for leaf in tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
        if torch.float16 in dtypes and torch.float32 in dtypes:
            return (_narrow if (_COMMON_TYPES[name] or dtypes[0]) == torch.float16 else _widen)((args, kwargs))
    return args, kwargs


class MixedOperands(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        args, kwargs = _agreeing(name if name.startswith("_") else name.removesuffix("_"), args, kwargs or {})
        return func(*args, **kwargs)
