"""What a workload is, and shorthands for writing one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from torch import nn

from bench.prepare.modules import Hosted
from bench.prepare.values import Input


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    inputs: list[Input]
    precision: Literal["f32", "f16"] = "f32"
    lowering: Literal["portable", "vulkan", "xnnpack"] = "portable"
    #: Upper bounds of the inputs' dimensions, for a file with dynamic shapes.
    bounds: tuple[int, ...] | None = None
    #: "latency" is wall time. "flops" and "bandwidth" are rates over kernel time. "python" times Browser.run too.
    measure: Literal["latency", "flops", "bandwidth", "python"] = "latency"
    #: Whether an output row depends on the same input row alone, so that one row makes a golden.
    batched: bool = True

    @property
    def has_peer(self) -> bool:
        return self.measure == "latency" and self.lowering == "portable"


def floats(*shape: int) -> list[Input]:
    return [Input("floats", shape)]


def text(batch: int, length: int) -> list[Input]:
    return [Input("tokens", (batch, length)), Input("mask", (batch, length))]


def classifier(family: str, **config: object) -> Callable[[], nn.Module]:
    return partial(Hosted, f"{family}ForImageClassification", num_labels=1000, **config)


def bert(layers: int, width: int, heads: int = 12, **config: object) -> Callable[[], nn.Module]:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_attention_heads": heads}
    return partial(Hosted, "BertModel", num_hidden_layers=layers, **sizes, **config)


def streaming(build: Callable[[], nn.Module], inputs: list[Input], batched: bool = True) -> Workload:
    return Workload(build, inputs, measure="bandwidth", batched=batched)
