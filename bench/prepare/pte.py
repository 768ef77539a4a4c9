"""Our side's files: stock ExecuTorch exports."""

from typing import Any

import torch
from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from torch import Tensor, nn

import webpte
from bench.prepare.workload import Workload
from webpte.exporter.lowerings import stock

PARTITIONERS = {"portable": [], "vulkan": [VulkanPartitioner], "xnnpack": [XnnpackPartitioner]}


def export_pte(workload: Workload, model: nn.Module, inputs: list[Tensor]) -> bytes:
    dynamic_shapes: Any = None
    if workload.bounds:
        # torch.export takes an example size of 1 for a constant.
        inputs = [torch.cat([tensor, tensor]) for tensor in inputs]
        dims = {axis: torch.export.Dim(f"size{axis}", max=bound) for axis, bound in enumerate(workload.bounds)}
        dynamic_shapes = (tuple(dims for _ in inputs),)
    if workload.precision == "f16":
        return webpte.export(model, tuple(inputs), dynamic_shapes=dynamic_shapes, precision="f16").pte
    program = torch.export.export(model, tuple(inputs), dynamic_shapes=dynamic_shapes)
    partitioners = [partitioner() for partitioner in PARTITIONERS[workload.lowering]]
    return stock(program, *partitioners).pte
