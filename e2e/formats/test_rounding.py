"""Quantization gives PyTorch's very integers and scales, at ties too, where the last bit of a float decides."""

import pytest
from exports import export, exported
from references import run_of
from table import torch

from webpte.compare import EXACT

INT8 = (-128, 127)


def every_level(*shape):
    return lambda: torch.arange(-128, 128, dtype=torch.int8).view(shape)


# With such round scales, one result in eight is a tie.
def fused(a, b):
    ops = torch.ops.et_vk
    sums = [ops.q8ta_add(a, b, 0.05, 0, 0.1, 3, 0.08, -2, alpha) for alpha in (1.0, 0.3)]
    return *sums, ops.q8ta_relu(a, 0.3, -7, 0.2, 1)


def decomposed(a, b, scales, zeros):
    ops = torch.ops.quantized_decomposed
    x = ops.dequantize_per_tensor(a, 0.05, -5, *INT8, torch.int8)
    y = ops.dequantize_per_channel(b.expand(2, 256).clone(), scales, zeros, 0, *INT8, torch.int8)[:, None]
    return x, *(ops.quantize_per_tensor(z, 0.25, 1, *INT8, torch.int8) for z in (x + y, x * y, y.relu(), x / 3))


def chosen_scales(x):
    """A symmetric scale puts the largest element of every block at a tie."""
    ops, block, results = torch.ops.torchao, [1, 4], []
    for mapping in ("ASYMMETRIC", "SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR"):
        for bounds in ((-8, 7), INT8):
            levels = ops.choose_qparams_affine(x, mapping, block, torch.int8, *bounds, None, torch.float32, torch.int8)
            results += [*levels, ops.quantize_affine(x, block, *levels, torch.int8, *bounds)]
    return results


PAIRS = every_level(256, 1), every_level(1, 256)
CASES = [
    ("stock-vulkan", export("fused ties", lambda: fused, *PAIRS, ops=("q8ta_add", "q8ta_relu"))),
    ("stock-portable", export("decomposed ties", lambda: decomposed, *PAIRS, [0.1, 0.3], [3, -9])),
    ("stock-vulkan", export("chosen ties", lambda: chosen_scales, (300, 4), ops=("choose_qparams_affine",))),
]


def build(case, lowering):
    program, (run,), _ = exported(case, lowering)[case.name]
    inputs = [*map(torch.from_numpy, run.inputs)]
    return program, [run_of(inputs, case.model()(*inputs))]


@pytest.mark.parametrize("fusion", [True, False])
@pytest.mark.parametrize(("lowering", "case"), CASES, ids=[case.name for _, case in CASES])
def test_ties(case, lowering, fusion, check_case):
    check_case(case.name, lowering, EXACT, build, case, lowering, fusion=fusion)
