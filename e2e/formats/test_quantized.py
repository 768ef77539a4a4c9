"""The quantization ops at the top level of a file, and the Vulkan delegate's quantized and training ops."""

from functools import partial

from exports import export, export_test, stand_in
from quantizers import dynamic_int4, static_int8, weights_int4
from table import F, nn, torch


def integers(low, high, *shape, dtype="int8"):
    return lambda: torch.randint(low, high, shape, dtype=getattr(torch, dtype))


def scales(*shape):
    return lambda: torch.rand(shape) / 8 + 0.01


def round_trips(x, scale, zero):
    ops, int8 = torch.ops.quantized_decomposed, (-128, 127, torch.int8)
    levels = [
        ("per_tensor", (0.02, 3, *int8)),
        ("per_tensor", (0.05, 120, 10, 200, torch.uint8)),
        ("per_channel", (scale.double(), zero, 1, *int8)),
        ("per_tensor", (*ops.choose_qparams.tensor(x, -128, 127, 1e-5, torch.int8), *int8)),
        ("per_token", (*ops.choose_qparams_per_token_asymmetric(x, torch.int8), *int8)),
    ]
    rounded = [getattr(ops, f"quantize_{kind}")(x, *args) for kind, args in levels]
    extra = {"per_token": [torch.float32]}
    real = [
        getattr(ops, f"dequantize_{kind}")(q, *args, *extra.get(kind, []))
        for q, (kind, args) in zip(rounded, levels, strict=True)
    ]
    return *rounded, *real


def affine(x, stored):
    ops, results = torch.ops.torchao, []
    for mapping, block in [
        ("ASYMMETRIC", [1, 1, 8]),
        ("SYMMETRIC", [2, 1, 4]),
        ("SYMMETRIC_NO_CLIPPING_ERR", [1, 3, 2]),
    ]:
        scale, zero = ops.choose_qparams_affine(x, mapping, block, torch.int8, -8, 7, None, torch.float32, torch.int8)
        q = ops.quantize_affine(x, block, scale, zero, torch.int8, -8, 7)
        # The exporter would drop a round trip, so other integers are dequantized.
        results += [q, zero, ops.dequantize_affine(stored, block, scale, zero, torch.int8, -8, 7)]
    return results


def embeddings(ids, packed, scale, zero):
    ops = torch.ops.quantized_decomposed
    return (
        ops.embedding_byte(packed, scale, zero, 0, 255, ids),
        ops.embedding_byte(packed, scale[:, 0], None, 0, 255, ids),
        ops.embedding_4bit(packed, scale, None, -8, 7, ids),
        ops.embedding_2bit(packed, scale, zero, -2, 1, ids),
    )


def training(logits, labels, x):
    loss, gradient = torch.ops.et_vk.fused_ce(logits, labels, 3.0)
    return loss, torch.ops.et_vk.linear_dW(gradient, x), F.silu(x) * x.cos(), torch.ops.et_vk.grid_priors(x, 4, 0.5)


def updates():
    """ExecuTorch can't export these three from PyTorch 2.13, so they go into the file under stand-ins."""
    backward, requant, adamw = map(stand_in, ["linear_q4gsw_backward", "q4gsw_requant", "adamw_step"])

    def step(gradient, packed, scale, weight, mean, power):
        results = backward(gradient, packed, scale, 8), requant(weight / 4, scale, 8)
        return *results, *adamw(weight, mean, power, weight.sin(), 0.1, 0.9, 0.99, 1e-8, 0.01, 0.19, 0.0199)

    return step


def tied_head():
    table, head = nn.Embedding(12, 64), nn.Linear(64, 12)
    head.weight = table.weight
    return nn.Sequential(table, head)


def split_heads():
    return nn.Sequential(nn.Linear(64, 24), nn.Unflatten(-1, (2, 12)), nn.Sigmoid())


def convolutions():
    return nn.Sequential(nn.Conv2d(3, 6, (3, 2), 2, 1), nn.ReLU())


vulkan_int8 = partial(export, quantize=static_int8)

test_top_level = export_test(
    "stock-portable",
    export(
        "updates",
        updates,
        (2, 3, 12),
        integers(0, 256, 12, 8, dtype="uint8"),
        scales(2, 12),
        (12, 15),
        (12, 15),
        scales(12, 15),
    ),
    export("round trips", lambda: round_trips, (2, 3, 8), scales(3), integers(-9, 9, 3, dtype="int64")),
    export(
        "embeddings", lambda: embeddings, [[4, 0], [2, 2]], integers(0, 256, 5, 8, dtype="uint8"), scales(5, 2), (5, 2)
    ),
)

test_vulkan = export_test(
    "stock-vulkan",
    export("affine", lambda: affine, (2, 3, 8), integers(-8, 8, 2, 3, 8), ops=("choose_qparams_affine",)),
    export("4-bit weights", tied_head, [[1, 9, 4]], quantize=weights_int4, ops=("embedding_q4gsw", "linear_q4gsw")),
    export(
        "8da4w", split_heads, (1, 5, 64), quantize=dynamic_int4, dynamic=((1, 9),), more=[[(1, 1, 64)]], ops=("dq8ca",)
    ),
    vulkan_int8("int8 linear", lambda: nn.Linear(12, 7), (2, 3, 12), ops=("q8ta_linear",)),
    vulkan_int8("int8 convolution", convolutions, (2, 3, 7, 6), ops=("q8ta_conv2d",)),
    vulkan_int8("int8 transposed", lambda: nn.ConvTranspose2d(4, 6, (3, 2), 2), (1, 4, 3, 5), ops=("2d_transposed",)),
    export(
        "training", lambda: training, (4, 12), lambda: torch.tensor([3, -1, 11, 0]).int(), (4, 16), ops=("fused_ce",)
    ),
)
