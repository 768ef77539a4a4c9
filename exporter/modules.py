"""Working copies of a user's module, so that the original is never touched."""

import copy
from collections.abc import Callable, Iterator

import torch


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


def compact(tensor: torch.Tensor) -> torch.Tensor:
    """ExecuTorch saves a tensor's whole storage and drops its offset, so a slice needs storage of its own."""
    return tensor if tensor.untyped_storage().nbytes() == tensor.nbytes else tensor.clone()
