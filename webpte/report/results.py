"""What is known about one case. The fields are also the report's JSON, which web/report/data.ts reads."""

import functools
import platform
from dataclasses import dataclass, field
from importlib.metadata import distributions
from typing import Self

from webpte.browser import Browser
from webpte.compare import Comparison, Tolerance, format_error


@dataclass(frozen=True)
class Environment:
    browser: str
    adapter: str
    versions: str

    @classmethod
    def of(cls, browser: Browser) -> Self:
        return cls(browser.version, str(browser.adapter), _versions())


@functools.cache
def _versions() -> str:
    found = [(name, each.version) for name in ("webpte", "torch", "executorch") for each in distributions(name=name)]
    return ", ".join(map(" ".join, {**dict(found), "Python": platform.python_version()}.items()))


@dataclass(frozen=True)
class Operation:
    """An op of the exported graph, and the user's code that made it."""

    op: str
    module: str  # the module's path in the model; empty for the model itself
    source: str  # "file:line: code"

    def __str__(self) -> str:
        return f"{self.op} in {self.module or 'the top module'}" + (f", at {self.source}" if self.source else "")


@dataclass(frozen=True)
class Layer:
    """The relative L2 errors of one result that the GPU stored."""

    operation: Operation
    kernel: str
    shape: tuple[int, ...]
    made: float  # against float64 on the very inputs that the GPU had
    inherited: float  # what those inputs' errors alone cause
    pytorch: float  # what PyTorch makes on the same inputs
    problem: str | None = None


@dataclass(frozen=True)
class Divergence:
    """The first op that is wrong by more than rounding explains."""

    layer: Layer
    fused: list[Operation]  # everything between the stored inputs and the stored result
    tensors: list[str]  # the shapes and ranges of its inputs, its result and the right result
    notes: list[str] = field(default_factory=list)
    case: str | None = None  # the folder that holds it as a case of its own

    def lines(self) -> list[str]:
        layer = self.layer
        others = [f"fused with {operation}" for operation in self.fused if operation != layer.operation]
        errors = f"relative L2 error made here {format_error(layer.made)}, inherited {format_error(layer.inherited)}"
        details = [
            f"{layer.kernel} kernel: {layer.problem}",
            f"{errors}, made by PyTorch on the same inputs {format_error(layer.pytorch)}",
            *self.tensors,
            *others,
            *self.notes,
            *([f"saved as a case of its own in {self.case}"] if self.case else []),
        ]
        return [f"first diverging op: {layer.operation}", *(f"  {detail}" for detail in details)]


@dataclass(frozen=True)
class KernelTime:
    kernel: str
    ops: list[str]
    shape: tuple[int, ...]
    ms: float


@dataclass(frozen=True)
class CaseResult:
    name: str
    lowering: str
    tolerance: Tolerance | None  # None for the default verdict
    runs: list[list[Comparison]] = field(default_factory=list)
    error: str | None = None  # why the case could not be run
    environment: Environment | None = None
    inputs: list[str] = field(default_factory=list)  # the dtypes and shapes of each run's
    layers: list[Layer] = field(default_factory=list)
    divergence: Divergence | None = None
    kernels: list[KernelTime] = field(default_factory=list)
    quantization_l2: float | None = None  # the quantized model against the original, both in float64
    notes: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> list[Comparison]:
        return [output for run in self.runs for output in run]

    @property
    def l2(self) -> float:
        return max((output.l2 for output in self.outputs), default=0.0)

    @property
    def problems(self) -> list[str]:
        if self.error or not self.outputs:
            return [self.error or "nothing was compared"]
        found = [
            f"run {run}, output {index}: {output.problem}"
            for run, outputs in enumerate(self.runs)
            for index, output in enumerate(outputs)
            if output.problem
        ]
        return [*found, *(self.divergence.lines() if self.divergence else ())]
