"""A workload's cases: inputs, and a fixed sample of the float64 output."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from bench.prepare.values import tile
from bench.prepare.workload import Workload

SAMPLES = 1024
#: The largest error that passes: the norm of the sample's error over the norm of the sample.
TOLERANCE = {"f32": 1e-4, "f16": 3e-2}


def make_inputs(workload: Workload, case: int) -> list[Tensor]:
    return [tile(spec.block(case, position), spec.shape) for position, spec in enumerate(workload.inputs)]


@torch.no_grad()
def make_cases(workload: Workload, model: nn.Module) -> list[dict[str, Any]]:
    """Two cases, so that a runtime which returns its last result again fails. One checks each end of the batch."""
    exact = copy.deepcopy(model).double()
    batch = workload.inputs[0].shape[0] if workload.batched else 1
    cases, samples = [], []
    for case, row in enumerate([0, batch - 1]):
        inputs = [tensor[row : row + 1] if workload.batched else tensor for tensor in make_inputs(workload, case)]
        output = exact(*(tensor.double() if tensor.is_floating_point() else tensor for tensor in inputs)).flatten()
        indices = torch.randint(len(output), (SAMPLES,), generator=torch.Generator().manual_seed(0)).unique()
        samples.append(output[indices])
        cases.append(
            {
                "inputs": [
                    {"shape": spec.shape, "integer": spec.kind != "floats", "block": spec.block(case, i).tolist()}
                    for i, spec in enumerate(workload.inputs)
                ],
                "golden": {
                    "length": batch * len(output),
                    "indices": (indices + row * len(output)).tolist(),
                    "values": samples[-1].tolist(),
                },
            }
        )
    distance = (samples[0] - samples[1]).norm() / max(sample.norm() for sample in samples)
    if not distance > 3 * TOLERANCE[workload.precision]:
        raise ValueError(f"the two cases' outputs differ by only {distance:.1e}, so the golden would prove nothing")
    return cases
