"""Declares a model that a stock flow quantizes and delegates, in a line."""

import copy
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module

import pytest
from references import answers, functional_copy, no_worse_than_stock
from table import as_module, make, torch


@dataclass(frozen=True, eq=False)
class Export:
    name: str
    model: Callable  # returns an nn.Module, or a function of the inputs
    calls: tuple  # tuples of inputs, as in table.py; the first is exported
    quantize: Callable | None = None
    dynamic: tuple = ()  # the first input's (dimension, maximum) pairs
    ops: tuple = ()  # names that the file must hold
    whole: bool = False  # many quantized layers, between which rounding errors grow


def export(name, model, *inputs, more=(), **options):
    return Export(name, model, (inputs, *more), **options)


def partitioners(lowering):
    makers = {
        "vulkan": ("webpte.exporter.vulkan", "VulkanPartitioner"),
        "xnnpack": ("executorch.backends.xnnpack.partition.xnnpack_partitioner", "XnnpackPartitioner"),
    }
    return [
        getattr(import_module(makers[part][0]), makers[part][1])() for part in lowering.split("-") if part in makers
    ]


@functools.cache
def stand_in(name):
    """A pure op with an out variant that computes `et_vk.NAME`, and that `exported` renames to it."""
    import_module("executorch.backends.vulkan.custom_ops_lib")
    op = getattr(torch.ops.et_vk, name).default
    inputs, results = re.sub(r"\(\w!\)", "", str(op._schema)).removeprefix(f"et_vk::{name}(").split(") -> ")
    outs = [f"Tensor({letter}!)" for letter in "abc"[: len(op._schema.returns)]]
    named = ", ".join(f"{out} out{i}" for i, out in enumerate(outs))
    torch.library.define(f"et_xx::{name}", f"({inputs}) -> {results}")
    torch.library.define(f"et_xx::{name}.out", f"({inputs}, *, {named}) -> ({', '.join(outs)})")

    def on_copies(*args):
        return op(*(arg.clone() if torch.is_tensor(arg) else arg for arg in args))

    torch.library.impl(f"et_xx::{name}", "CompositeExplicitAutograd", on_copies)
    return getattr(torch.ops.et_xx, name)


def exported(case, lowering):
    """A suite of one case."""
    from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

    from webpte.exporter.golden import golden_runs
    from webpte.exporter.lowerings import serialize

    import_module("executorch.kernels.quantized")
    delegates = partitioners(lowering)
    torch.manual_seed(0)
    model = case.model()
    model = (model if isinstance(model, torch.nn.Module) else as_module(model)).eval()
    calls = [tuple(map(make, inputs)) for inputs in case.calls]
    shapes = torch.export.ShapesCollection()
    shapes[calls[0][0]] = {dim: torch.export.Dim(f"size{dim}", max=most) for dim, most in case.dynamic}
    shapes = shapes.dynamic_shapes(model, calls[0]) if case.dynamic else None
    quantized = case.quantize(copy.deepcopy(model), calls[0], shapes) if case.quantize else model
    source = torch.export.export(quantized, copy.deepcopy(calls[0]), dynamic_shapes=shapes)
    reference = None if case.whole else functional_copy(source)
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(source, partitioner=delegates, compile_config=config)
    program = serialize(edge.to_executorch())
    program = replace(program, pte=program.pte.replace(b"et_xx::", b"et_vk::"))
    assert all(op.encode() in program.pte for op in case.ops), f"the file lacks one of {case.ops}"
    assert not delegates or b"Backend" in program.pte, "nothing was delegated"
    if case.whole:
        return {case.name: (program, *no_worse_than_stock(program, golden_runs(model, calls)))}
    return {case.name: (program, *answers(reference, program, calls))}


def export_test(lowering, *cases):
    """A test of each case. Name the result `test_...`."""

    @pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
    def test(case, check_suite):
        check_suite(lowering, exported, case, lowering)

    return test
