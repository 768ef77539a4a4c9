"""Remakes the small exports in this folder (or those named), which the readers' tests and the fuzzer work on."""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from torch import nn
from torch._higher_order_ops import cond, map, scan
from torch.export import Dim, export
from torch.nn import functional as F

from webpte.exporter.lowerings import serialize
from webpte.exporter.vulkan import VulkanPartitioner

sys.path += [str(Path(__file__).parents[3] / folder) for folder in ("e2e", "e2e/formats")]
from quantizers import dynamic_int4, pt2e, static_int8, weights_int4
from quantizers import xnnpack as xnnpack_quantizer


class Function(nn.Module):
    def __init__(self, function, **buffers):
        super().__init__()
        self.function = function
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, *inputs):
        return self.function(*inputs, *self.buffers())


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm, self.project = nn.Embedding(10, 8), nn.LayerNorm(8), nn.Linear(8, 24)

    def forward(self, ids):
        x = self.norm(self.table(ids))
        q, k, v = (part.unflatten(-1, (2, 4)).transpose(1, 2) for part in self.project(x).chunk(3, -1))
        return x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


class Keywords(nn.Module):
    def forward(self, x, mode, absent, *, gain, shift):
        return x * gain + shift


def image():
    layers = [nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(36, 4)).eval(), (torch.randn(1, 3, 6, 6),)


def text():
    return export(Text(), (torch.zeros(1, 3, dtype=torch.long),), dynamic_shapes=[{1: Dim("length", max=6)}])


def dense():
    return nn.Sequential(nn.Linear(32, 8)), (torch.randn(2, 32),)


def control(x):
    chosen = cond(x.sum() > 0, torch.sin, torch.cos, (x,))
    return map(lambda row: row * 2, chosen), *scan(lambda total, row: (total + row, total * row), x[0].clone(), x)


def overwrite(unused, x):
    return unused[:2, :4].clone().copy_(x).sin()


def counter():
    return export(Function(lambda x, total: total.add_(x) * 2, total=torch.zeros(2, 4)), (torch.ones(2, 4),))


def tagged(model, inputs):
    program = export(model, inputs)
    for node in program.graph.find_nodes(op="placeholder"):
        node.meta["custom"] = {"delegate_constant_tag": "weights"}
    return program


def lowered(program, *partitioners, constants=None, **config):
    edge = to_edge_transform_and_lower(program, partitioner=list(partitioners), constant_methods=constants)
    return serialize(edge.to_executorch(ExecutorchBackendConfig(**config)))


def function(body, *inputs, **buffers):
    return export(Function(body, **buffers), inputs)


def int8_inputs(model, inputs):
    config = replace(xnnpack_quantizer.get_symmetric_quantization_config(is_per_channel=True), output_activation=None)
    observed = pt2e.prepare_pt2e(
        export(model, inputs).module(), xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
    )
    observed(*inputs)
    return pt2e.convert_pt2e(observed)


def quantized(quantize, model, inputs):
    return export(quantize(model, inputs), inputs)


def files():
    vulkan, xnnpack, x = VulkanPartitioner, XnnpackPartitioner, torch.ones(2, 4)
    shared = {"memory_planning_pass": MemoryPlanningPass(share_mutable_buffers=True), "emit_mutable_buffer_names": True}
    return {
        "image-portable": lambda: lowered(export(*image())),
        "image-vulkan": lambda: lowered(export(*image()), vulkan()),
        "image-xnnpack": lambda: lowered(export(*image()), xnnpack()),
        "text-portable": lambda: lowered(text()),
        "text-vulkan": lambda: lowered(text(), vulkan()),
        "text-xnnpack": lambda: lowered(text(), xnnpack()),
        "text-mixed": lambda: lowered(text(), xnnpack(), vulkan()),
        "int8-vulkan": lambda: lowered(quantized(static_int8, *image()), vulkan()),
        "int8-xnnpack": lambda: lowered(quantized(static_int8, *image()), xnnpack()),
        "int4-vulkan": lambda: lowered(quantized(weights_int4, *dense()), vulkan()),
        "int4-xnnpack": lambda: lowered(quantized(dynamic_int4, *dense()), xnnpack()),
        "external-portable": lambda: lowered(export(*dense()), external_constants=True),
        "external-vulkan": lambda: lowered(export(*dense()), vulkan({"external_constants_max_data_bytes": 4096})),
        "external-xnnpack": lambda: lowered(tagged(*dense()), xnnpack()),
        "control": lambda: lowered(function(control, x)),
        "state": lambda: lowered(counter()),
        "state-alone": lambda: lowered(function(lambda total: total.add_(total.cos()).neg(), total=x * 0)),
        "state-aliased": lambda: lowered(counter(), vulkan({"alias_buffer_mutations": True})),
        "state-shared": lambda: lowered({"add": counter(), "peek": function(torch.neg, total=x * 0)}, **shared),
        "methods": lambda: lowered({"count": function(lambda x, n: (x + n, n + 1), x, 3)}, constants={"get_size": 7}),
        "keywords": lambda: lowered(export(Keywords(), (x, "fast", None), {"gain": x + 1, "shift": x + 2})),
        "unused-input": lambda: lowered(function(overwrite, torch.ones(3, 5), x), vulkan()),
        "repeated-output": lambda: lowered(function(lambda x: (y := x.relu(), y.clone()), x), vulkan()),
        "refused-slice": lambda: lowered(function(torch.add, x, part=torch.randn(4, 4)[2:]), vulkan()),
        "refused-input": lambda: lowered(function(overwrite, x + 1, x), vulkan()),
        "refused-buffer": lambda: lowered(counter(), vulkan()),
        "refused-int8": lambda: lowered(quantized(int8_inputs, nn.Linear(4, 4, bias=False), (x,)), vulkan()),
        "refused-float64": lambda: lowered(function(torch.sin, x.double())),
    }


if __name__ == "__main__":
    exports = files()
    for name in sys.argv[1:] or exports:
        torch.manual_seed(0)
        program = exports[name]()
        Path(__file__).with_name(f"{name}.pte").write_bytes(program.pte)
        for data in program.data.values():
            Path(__file__).with_name(f"{name}.ptd").write_bytes(data)
