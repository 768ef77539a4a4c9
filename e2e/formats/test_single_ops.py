"""Ops that few exports reach: ExecuTorch's quantized kernels, and the Vulkan partitioner's rarer flows."""

import functools
from importlib import import_module

from exports import export, export_test, exported
from quantizers import pt2e
from references import stock_runs
from table import CLOSE, F, Lazy, build, case, nn, torch
from test_quantized import integers, scales

vulkan_quantizer = Lazy("executorch.backends.vulkan.quantizer.vulkan_quantizer")


@functools.cache
def traceable():
    """These three have kernels in ExecuTorch's runtime, and no meaning in PyTorch. Tracing needs only their shapes."""
    import_module("executorch.exir.passes._quant_patterns_and_replacements")
    shapes = {
        "add": lambda a, *_: torch.zeros_like(a),
        "mixed_mm": lambda x, weight, *_: x @ weight.float(),
        "mixed_linear": lambda x, weight, *_: x @ weight.float().T,
    }
    for name, function in shapes.items():
        torch.library.impl(f"quantized_decomposed::{name}", "CompositeExplicitAutograd", function)
    return torch.ops.quantized_decomposed


def stock_kernels():
    ops = traceable()

    def run(a, b, x, weight, by_row, by_group, square):
        return (
            ops.add.default(a, 0.031, 120, 0, 255, b, 0.017, 3, 0, 255, 0.023, 90, 10, 240),
            ops.mixed_linear(x, weight, by_row, None),
            ops.mixed_linear(x, weight, by_group, None),
            ops.mixed_mm(x[:, :5].clone(), weight, by_row, None),
            ops.mixed_mm(x[:, :5].clone(), square, by_row, None),
        )

    return run


BYTES = integers(0, 256, 9, 7, dtype="uint8")
STOCK_KERNELS = export(
    "stock kernels",
    stock_kernels,
    *(BYTES, BYTES, (3, 12), integers(-128, 128, 5, 12), scales(5), scales(5, 3), integers(-128, 128, 5, 5)),
    ops=("quantized_decomposed::add", "mixed_mm", "mixed_linear"),
)


def build_stock_kernels():
    program, (run,), _ = exported(STOCK_KERNELS, "stock-portable")[STOCK_KERNELS.name]
    return program, stock_runs(program, [[*map(torch.from_numpy, run.inputs)]])


def test_kernels_equal_the_stock_runtime(check_case):
    check_case(STOCK_KERNELS.name, "stock-portable", CLOSE, build_stock_kernels)


def weights_only(bits, model, inputs, _):
    config = vulkan_quantizer.get_symmetric_quantization_config(is_dynamic=False, weight_bits=bits)
    graph = torch.export.export(model, inputs).module(check_guards=False)
    observed = pt2e.prepare_pt2e(graph, vulkan_quantizer.VulkanQuantizer().set_global(config))
    observed(*inputs)
    return pt2e.convert_pt2e(observed)


def two_linears():
    return nn.Sequential(nn.Linear(16, 24), nn.Tanh(), nn.Linear(24, 8, bias=False))


test_weights_by_channel = export_test(
    "stock-vulkan",
    *(
        export(f"{bits}-bit channels", two_linears, (3, 16), quantize=functools.partial(weights_only, bits), ops=(op,))
        for bits, op in [(8, "_weight_int8pack_mm"), (4, "linear_qcs4w")]
    ),
)


def cached_attention():
    import_module("executorch.extension.llm.custom_ops.custom_ops")

    def attend(q, k, v, keys, values, position):
        return torch.ops.llama.sdpa_with_kv_cache(q, k, v, keys, values, position[0].item(), 2, None, 0.0, True)

    return attend


TOKENS = (1, 2, 4, 8), (1, 2, 2, 8), (1, 2, 2, 8), (1, 9, 2, 8), (1, 9, 2, 8)
test_position_from_a_tensor = export_test(
    "stock-vulkan",
    export(
        "attention in a blob",
        cached_attention,
        *TOKENS,
        [3],
        more=[(*TOKENS, [0]), (*TOKENS, [7])],
        ops=("select_as_symint", "sdpa_with_kv_cache"),
    ),
)


def build_swiglu():
    program, runs = build(case("swiglu", lambda gate, up: F.silu(gate * 9) * up, (2, 3, 5), (2, 3, 5)), "stock-vulkan")
    assert (b"et_vk.swiglu" in program.pte) == hasattr(torch.ops.et_vk, "swiglu"), "ExecuTorch has it from 1.6"
    return program, runs


def test_swiglu(check_case):
    check_case("swiglu", "stock-vulkan", CLOSE, build_swiglu)
