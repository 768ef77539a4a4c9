"""Declare a case in a line, and run it in each lowering against fp64. docs/testing.md has examples.

A stored case runs without torch: `torch`, `nn` and `F` here import it on first use, so use them inside lambdas only.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

import pytest

import webpte
from webpte.compare import Tolerance

LOWERINGS = ("portable", "stock-vulkan")
CLOSE = Tolerance(atol=1e-4, rtol=1e-3)


@dataclass(frozen=True)
class Lazy:
    module: str

    def __getattr__(self, name):
        if name.startswith("_"):  # pytest probes every global
            raise AttributeError(name)
        return getattr(import_module(self.module), name)


torch, nn, F = Lazy("torch"), Lazy("torch.nn"), Lazy("torch.nn.functional")


def _normal(shape, scale):
    # A long tensor repeats a block of prime length, so that stored cases compress.
    count = torch.Size(shape).numel()
    return (torch.randn(min(count, 4099)) * scale).repeat(count // 4099 + 1)[:count].reshape(shape).clone()


def _ramp(shape, low, high):
    return torch.linspace(low, high, torch.Size(shape).numel()).reshape(shape)


def randn(*shape, scale=1.0):
    return partial(_normal, shape, scale)


def ramp(*shape, low=-1.0, high=1.0):
    return partial(_ramp, shape, low, high)


def make(spec):
    """A tuple is the shape of normal values, a function is called, a list is a tensor, and a scalar is itself."""
    if isinstance(spec, tuple):
        return _normal(spec, 1.0)
    if isinstance(spec, list):
        return torch.tensor(spec)
    return spec() if callable(spec) else spec


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable | None  # of the inputs, and then the weights
    inputs: tuple
    weights: tuple | list = ()
    module: Callable | None = None  # makes an nn.Module, in place of a function
    vulkan: Callable | None = None  # takes the function's place in the Vulkan lowerings
    dynamic: tuple | list = ()  # for each input: None, or {dimension: (name, least, most)}
    more: tuple | list = ()  # further tuples of inputs, run in order after the first
    precision: str = "f32"
    tolerance: Tolerance = field(default=CLOSE, compare=False)
    lowerings: tuple = field(default=LOWERINGS, compare=False)


def case(name: str, function: Callable | None, *inputs: Any, **options: Any) -> Case:
    return Case(name, function, inputs, **options)


def as_module(function, weights=()):
    class Function(nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = nn.ParameterList(nn.Parameter(weight, requires_grad=False) for weight in weights)

        def forward(self, *inputs):
            return function(*inputs, *self.weights)

    return Function()


def build(case: Case, lowering: str):
    from webpte.exporter.golden import golden_runs

    torch.manual_seed(0)
    function = case.vulkan if case.vulkan and "vulkan" in lowering else case.function
    module = case.module() if case.module else as_module(function, [make(weight) for weight in case.weights])
    calls = [tuple(map(make, inputs)) for inputs in (case.inputs, *case.more)]
    shapes = torch.export.ShapesCollection()
    for tensor, dims in zip(calls[0], case.dynamic, strict=False):
        if dims:
            shapes[tensor] = {dim: torch.export.Dim(name, min=low, max=high) for dim, (name, low, high) in dims.items()}
    dynamic_shapes = shapes.dynamic_shapes(module, calls[0]) if case.dynamic else None
    program = webpte.export(
        module, calls[0], dynamic_shapes=dynamic_shapes, lowering=lowering, precision=case.precision
    )
    return program, golden_runs(module, calls)


def table_test(cases, *, delegated="partly", **load_options):
    """A test of each case in each of its lowerings. Name the result `test_...`.

    A Vulkan file must be delegated "wholly" or "partly"; None asks for neither. `load_options` go to `Browser.load`.
    """

    @pytest.mark.parametrize(
        ("case", "lowering"),
        [pytest.param(case, lowering, id=f"{case.name}-{lowering}") for case in cases for lowering in case.lowerings],
    )
    def test(case, lowering, check_case):
        stored = check_case(case.name, lowering, case.tolerance, build, case, lowering, **load_options)
        pte = stored.pte.read_bytes()
        if "vulkan" not in lowering:
            assert b"VulkanBackend" not in pte
        elif delegated:
            assert b"VulkanBackend" in pte, "nothing was delegated"
            # Only top-level calls are spelt with colons.
            assert delegated == "partly" or b"aten::" not in pte, "an op was left at the top level"

    return test
