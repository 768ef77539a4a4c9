from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from webpte.errors import Error

Array = NDArray[Any]


def to_numpy(value: Any) -> Array:
    """An array from a torch tensor (without importing torch), an array or nested lists."""
    if hasattr(value, "detach"):
        is_bfloat16 = str(value.dtype) == "torch.bfloat16"  # which NumPy lacks
        value = (value.float() if is_bfloat16 else value).numpy(force=True)
    return np.asarray(value)


def in_order(values: Mapping[str, Any], names: Sequence[str | None]) -> list[Any]:
    """By `names` if they are the very keys, and otherwise as given, unless a key is the name of another place."""
    if set(values) == set(names):
        return [values[str(name)] for name in names]
    for position, key in enumerate(values):
        if key in names and names.index(key) != position:
            raise Error(
                f"{key} is the name of input {names.index(key)}, but is given as input {position}. "
                f"Give the inputs in order, or all by name: {', '.join(name or '(no name)' for name in names)}."
            )
    return list(values.values())


def tensor_type(dtype: object, shape: Sequence[int]) -> str:
    return f"{dtype}{list(shape)}"


def describe_type(value: Any) -> str:
    """As in "float32[2, 3]" or "int"."""
    if hasattr(value, "shape"):
        return tensor_type(str(value.dtype).removeprefix("torch."), value.shape)
    return type(value).__name__
