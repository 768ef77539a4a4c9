"""Generated weights and inputs.

Every tensor repeats a short block, so the files compress a hundredfold; timing doesn't depend on the values.
Every value is exact in float16, so both precisions run the same model and share a golden.
"""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

PERIOD = 4099  # A prime, so that no row or channel of a tensor repeats its neighbour.
GROUP, GROUPS_PERIOD = 32, 131  # For 4-bit weights, the block is a prime number of whole groups.


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def tile(block: Tensor, shape: tuple[int, ...]) -> Tensor:
    count = math.prod(shape)
    return block.repeat(math.ceil(count / len(block)))[:count].reshape(shape).clone()


@dataclass(frozen=True)
class Input:
    kind: Literal["floats", "tokens", "mask"]
    shape: tuple[int, ...]

    def block(self, case: int, position: int) -> Tensor:
        """What this input repeats. The cases differ in mean and spread too, or pooling would make them look alike."""
        generator = _generator(1 + 100 * case + position)
        if self.kind == "tokens":
            return torch.randint(1000, (PERIOD,), generator=generator)
        if self.kind == "mask":
            length = self.shape[-1]
            return (torch.arange(length) < length - case * length // 4).long()
        return (torch.randn(PERIOD, generator=generator) / (1 + case) + case).half().float()


@torch.no_grad()
def fill(model: nn.Module) -> None:
    """Gives each tensor its own stretch of the block, since exporters merge equal ones."""
    block = torch.randn(PERIOD, generator=_generator(0))
    block -= block.mean()
    tensors = [
        (module, name, tensor)
        for module in model.modules()
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        if isinstance(tensor, nn.Parameter) or name == "running_mean"
    ]
    for index, (module, name, tensor) in enumerate(tensors):
        values = block.roll(-37 * index)
        if name in ("bias", "running_mean"):
            values = values / 8
        elif tensor.ndim == 1:
            # A norm's gains. Three levels only, so that weights still repeat once a batch norm is folded into them.
            values = 1 + values.round().clamp(-1, 1) / 4
        elif isinstance(module, nn.Linear | nn.modules.conv._ConvNd):
            values = values / math.sqrt(tensor[0].numel())
        elif isinstance(module, Conv1D):  # a linear layer whose weight is transposed
            values = values / math.sqrt(len(tensor))
        tensor.copy_(tile(values.half().float(), tensor.shape))


@torch.no_grad()
def fill_4bit(model: nn.Module) -> None:
    """Matrices that both sides' quantizers keep exactly: each group is a power of two times levels that include -8."""
    for index, (name, tensor) in enumerate(model.named_parameters()):
        generator = _generator(index)
        levels = torch.randint(-7, 8, (GROUPS_PERIOD, GROUP), generator=generator)
        levels.scatter_(1, torch.randint(GROUP, (GROUPS_PERIOD, 1), generator=generator), -8)
        levels[::2] *= -1  # a scale may be negative, which keeps the mean at zero
        # Large embeddings keep rounding errors from growing. Weak attention doesn't average all tokens into one.
        spread = 1 if "embed" in name else (0.5 if "o_proj" in name else 1) / math.sqrt(tensor.shape[-1])
        scale = 2.0 ** round(math.log2(spread / levels.float().std().item()))
        # A norm's gains have both signs, or else the tied head would predict its own input.
        block = levels * scale if tensor.ndim > 1 else torch.where(levels > 0, 1, -1)
        tensor.copy_(tile(block.flatten().to(tensor.dtype), tensor.shape))


@torch.no_grad()
def calibrate(model: nn.Module, inputs: list[Tensor]) -> None:
    """Sets each batch norm's variance near that of its input, as training would, so activations stay near 1."""

    def measure(norm: nn.Module, arguments: tuple[Tensor, ...]) -> None:
        norm.get_buffer("running_var").fill_(2.0 ** round(math.log2(arguments[0].square().mean().item())))

    hooks = [norm.register_forward_pre_hook(measure) for norm in model.modules() if isinstance(norm, nn.BatchNorm2d)]
    if hooks:
        model(*(tensor[:1] for tensor in inputs))
    for hook in hooks:
        hook.remove()
