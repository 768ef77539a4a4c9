"""The Vulkan partitioner's `force_fp16`: float16 inside each blob, and float32 at its border."""

from functools import partial
from math import inf
from unittest.mock import patch

import pytest
from architectures import ARCHITECTURES
from table import F, build, case

from webpte.compare import Tolerance

# A float16 rounding is up to 4.9e-4 of a value, and weights, inputs and stored results all get one.
OPS, NETWORKS = Tolerance(atol=None, l2=2e-3), Tolerance(atol=None, l2=1e-2)


def mixed(x, ids, table, weight, bias):
    hidden = F.layer_norm(table[ids] + x, (8,))
    # The sum is left at the top level, between two blobs.
    return F.linear(hidden, weight, bias).cumsum(-1).softmax(-1), hidden > 9, ids + 4097


CASES = [
    case("mixed", mixed, (2, 3, 8), [[4, 0, 1], [2, 2, 5]], weights=[(6, 8), (5, 8), (5,)]),
    case(
        "convolution",
        lambda x, w: F.max_pool2d(F.conv2d(x, w, padding=1).relu(), 2),
        (2, 3, 6, 5),
        weights=[(4, 3, 3, 3)],
        dynamic=[{0: ("batch", 1, 4)}],
        more=[[(3, 3, 6, 5)]],
    ),
    # The exporter clamps the constant to -65504.
    case("mask", lambda x, mask: (x + mask).softmax(-1), (3, 3), weights=[[0.0, -inf, 0.0]]),
]
WHOLE = [each for each in ARCHITECTURES if each.name in ("BertModel", "ResNetModel", "LlamaForCausalLM")]


def build_half(case):
    from webpte.exporter import vulkan

    with patch.object(vulkan, "VulkanPartitioner", partial(vulkan.VulkanPartitioner, {"force_fp16": True})):
        program, runs = build(case, "stock-vulkan")
    assert b"force_fp16" in program.pte
    return program, runs


@pytest.mark.parametrize(
    ("case", "tolerance"),
    [
        *(pytest.param(each, OPS, id=each.name) for each in CASES),
        *(pytest.param(each, NETWORKS, id=each.name, marks=pytest.mark.slow) for each in WHOLE),
    ],
)
def test_force_fp16(case, tolerance, check_case):
    check_case(f"force_fp16/{case.name}", "stock-vulkan", tolerance, build_half, case)
