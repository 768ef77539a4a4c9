"""The PyTorch modules that are timed: thin wrappers over transformers' models, and those that it lacks."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor, nn


class Hosted(nn.Module):
    """A transformers architecture, built from its configuration, with positional inputs and its first output."""

    def __init__(self, architecture: str, **config: Any) -> None:
        super().__init__()
        model_class = getattr(transformers, architecture)
        self.model = model_class(model_class.config_class(**config))

    def forward(self, *inputs: Tensor) -> Tensor:
        output: Tensor = self.model(*inputs)[0]
        return output


class Encoder(Hosted):
    """The encoder half of an encoder-decoder architecture."""

    def __init__(self, architecture: str, **config: Any) -> None:
        super().__init__(architecture, **config)
        self.model = self.model.get_encoder()


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs)


def _double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """A padded U-Net with batch norm, four poolings and transposed convolutions."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        widths = [width << level for level in range(4)]
        self.down = nn.ModuleList(map(_double_convolution, [3, *widths], widths))
        self.bottom = _double_convolution(widths[-1], 2 * widths[-1])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, stride=2) for w in reversed(widths))
        self.up = nn.ModuleList(_double_convolution(2 * w, w) for w in reversed(widths))
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(torch.cat([grow(x), skips.pop()], dim=1))
        logits: Tensor = self.head(x)
        return logits
