"""Ops that no export leaves at the top level of a file, so their calls are written directly."""

from dataclasses import replace
from importlib import import_module

from aten_calls import bind
from call_files import write_methods
from table import as_module, torch

from webpte.compare import EXACT
from webpte.exporter.program import Program


def build():
    from webpte.exporter.golden import golden_runs

    import_module("executorch.exir.passes._device_copy_ops_registry")
    import_module("torch.ao.quantization.fx._decomposed")
    torch.manual_seed(0)
    by_group = torch.ops.quantized_decomposed.dequantize_per_channel_group.default
    weight, zeros = (torch.randint(-8, 8, (3, columns), dtype=torch.int8) for columns in (8, 2))
    int4 = (-8, 7, torch.int8)
    calls = {
        "groups": bind(by_group, (weight, torch.rand(3, 2), zeros, *int4, 4, torch.float32), {}),
        "one long group": bind(by_group, (weight, torch.rand(3, 1), None, *int4, 128, torch.float32), {}),
        "to device": bind(torch.ops.et_copy._h2d_copy.default, (weight,), {}),
        "to host": bind(torch.ops.et_copy._d2h_copy.default, (weight,), {}),
    }
    runs = [replace(golden_runs(as_module(call), [call.inputs])[0], method=name) for name, call in calls.items()]
    return Program(write_methods({name: (call, None) for name, call in calls.items()})), runs


def test_single_calls(check_case):
    check_case("single calls", "portable", EXACT, build)
