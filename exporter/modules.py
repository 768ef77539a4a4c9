"""Working copies of a user's module, so that the original is never touched."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map


def named_tensors(module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Parameters, buffers, and tensors that are plain attributes."""
    yield from module.named_parameters()
    yield from module.named_buffers()
    for prefix, child in module.named_modules():
        for name, value in vars(child).items():
            if isinstance(value, torch.Tensor):
                yield f"{prefix}.{name}".lstrip("."), value


def inference_copy(module: torch.nn.Module, convert: Callable[[torch.Tensor], torch.Tensor]) -> torch.nn.Module:
    """A copy in eval mode that holds `convert(t)` for each tensor. Tied weights stay tied."""
    replacements: dict[int, object] = {}
    for _, tensor in named_tensors(module):
        converted = convert(tensor.detach().cpu())
        is_parameter = isinstance(tensor, torch.nn.Parameter)
        replacements[id(tensor)] = torch.nn.Parameter(converted, tensor.requires_grad) if is_parameter else converted
    duplicate = copy.deepcopy(module, replacements)
    type(duplicate).train(duplicate, False)  # not `.eval()`, which the module of an ExportedProgram refuses
    return duplicate


def unpacked(outputs: Any, enclosing: tuple[int, ...] = ()) -> Any:
    """Each object that PyTorch cannot flatten, such as a dataclass or a cache, as the tensors among its attributes."""

    def unpack(value: Any) -> Any:
        if not _is_object(value) or isinstance(value, torch.nn.Module | type) or id(value) in enclosing:
            return value
        names = getattr(value, "__dataclass_fields__", None) or getattr(value, "__dict__", ())
        attributes = unpacked([getattr(value, name) for name in names], (*enclosing, id(value))) if names else []
        return [*filter(torch.is_tensor, tree_leaves(attributes))] or value

    return tree_map(unpack, outputs) if any(map(_is_object, tree_leaves(outputs))) else outputs


def _is_object(value: Any) -> bool:
    return not isinstance(value, torch.Tensor | int | float | str | None | torch.SymInt | torch.SymFloat)


def compact(tensor: torch.Tensor) -> torch.Tensor:
    """ExecuTorch saves a tensor's whole storage and drops its offset, so a slice needs storage of its own."""
    return tensor if tensor.untyped_storage().nbytes() == tensor.nbytes else tensor.clone()
