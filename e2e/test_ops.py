"""The basic ops, at the shapes and tolerances of ExecuTorch's own WebGPU suites, and broadcast and scalar adds."""

import operator
from functools import partial
from importlib import import_module

from table import F, case, ramp, randn, table_test, torch

from webpte.compare import EXACT, Tolerance

exact = partial(case, tolerance=EXACT)
loose = partial(case, tolerance=Tolerance(atol=1e-3, rtol=1e-3))

ADD = [
    loose("add/regular_2d", operator.add, (37, 41), (37, 41)),
    loose("add/regular_3d", operator.add, (5, 7, 11), (5, 7, 11)),
    loose("add/regular_4d", operator.add, (3, 5, 7, 11), (3, 5, 7, 11)),
    loose("add/self", lambda x: x + x, (37, 41)),
    loose("add/chained", lambda x, y: x + y + x + y + x + y, (37, 41), (37, 41)),
    loose("add/scalar", lambda x: x + 3.0, (37, 41)),
    loose("add/integer_scalar", lambda x: x + 3, (37, 41)),
    loose("add/alpha", lambda x, y: torch.add(x, y, alpha=-2.5), (7, 11), (7, 11)),
    loose("add/bcast_lastdim", operator.add, (1, 1, 7, 896), (1, 1, 7, 1)),
    loose("add/bcast_both", operator.add, (3, 1, 7, 1), (1, 5, 1, 11)),
    loose("add/mixedrank", operator.add, (4,), (3, 4)),
]

MUL = [
    loose("mul/same", operator.mul, (8, 32), (8, 32)),
    loose("mul/bcast_lastdim", operator.mul, (1, 1, 7, 896), (1, 1, 7, 1)),
    loose("mul/bcast_firstdim", operator.mul, (4, 4), (1, 4)),
    loose("mul/bcast_4d_mixed", operator.mul, (3, 5, 7, 11), (1, 5, 1, 11)),
    loose("mul/mixedrank", operator.mul, (4,), (3, 4)),
]


def div(name, dividend, divisor):
    def away_from_zero():
        return torch.randn(divisor).abs() + 0.5

    return case(f"div/{name}", operator.truediv, dividend, away_from_zero, tolerance=Tolerance(atol=5e-4, rtol=1e-3))


DIV = [
    div("same", (8, 32), (8, 32)),
    div("bcast_lastdim", (1, 1, 7, 896), (1, 1, 7, 1)),
    div("mixedrank", (4,), (3, 4)),
]


def sigmoid(name, x):
    return case(f"sigmoid/{name}", lambda x: x.sigmoid(), x, tolerance=Tolerance(atol=1e-4, rtol=1e-4))


ACTIVATIONS = [
    sigmoid("vec", (37,)),
    sigmoid("mat", (37, 41)),
    sigmoid("rank3", (7, 37, 41)),
    sigmoid("rank4", (7, 11, 11, 41)),
    sigmoid("saturation", ramp(64, low=-12, high=12)),
    case("gelu/erf_vec", lambda x: F.gelu(x), (37,)),
    case("gelu/erf_mat", lambda x: F.gelu(x), (37, 41)),
    case("gelu/erf_rank3", lambda x: F.gelu(x), (7, 37, 41)),
    case("gelu/tanh_mat", lambda x: F.gelu(x, approximate="tanh"), (37, 41)),
    case("gelu/erf_range", lambda x: F.gelu(x), ramp(64, low=-6, high=6)),
]


def sixteenths(shape):
    """From -0.5 to 0.5, with zero among them."""
    return lambda: (torch.arange(torch.Size(shape).numel()).reshape(shape) % 17 - 8) / 16


def coins(*shape):
    return lambda: torch.rand(shape) > 0.5


def where(name, *inputs):
    return exact(f"where/{name}", lambda condition, x, y: torch.where(condition, x, y), *inputs)


SELECTION = [
    *(
        exact(f"compare/{op}_{name}", lambda x, op=op: getattr(x, op)(0.0), sixteenths(shape))
        for op in ("eq", "ne", "le", "ge", "lt", "gt")
        for name, shape in [("tail", (3, 5)), ("3d", (2, 4, 8))]
    ),
    where("equal", coins(4, 8), (4, 8), (4, 8)),
    where("broadcast", coins(4, 1), (4, 8), (1, 8)),
    where("cond_row", coins(8), (4, 8), (4, 8)),
    exact("fill/full_1d", lambda x: torch.full(x.shape, 0.0), (37,)),
    exact("fill/full_2d", lambda x: torch.full(x.shape, 3.0), (4, 8)),
    exact("fill/full_4d", lambda x: torch.full(x.shape, -1.5), (2, 3, 4, 5)),
    exact("fill/full_like_2d", lambda x: torch.full_like(x, 7.25), (16, 16)),
]

COPIES = [
    exact("view_copy/reshape", lambda x: x.reshape(6, 4), (2, 3, 4)),
    exact("view_copy/flatten", lambda x: x.reshape(-1), (2, 3, 4)),
    exact("view_copy/reshape4d", lambda x: x.reshape(1, 2, 3, 4), (2, 3, 4)),
    exact("select/dim0", lambda x: x[1], (3, 8, 4)),
    exact("select/middle", lambda x: x[:, 2], (3, 8, 4)),
    exact("select/last", lambda x: x[..., 3], (3, 8, 4)),
    exact("select/neg_idx", lambda x: x[:, -1], (3, 8, 4)),
    exact("squeeze/dim0", lambda x: x.squeeze(0), (1, 3, 4)),
    exact("squeeze/mid", lambda x: x.squeeze(1), (2, 1, 4)),
    exact("squeeze/multi", lambda x: x.squeeze((0, 2)), (1, 3, 1, 4)),
    exact("unsqueeze/front", lambda x: x.unsqueeze(0), (3, 4)),
    exact("unsqueeze/mid", lambda x: x.unsqueeze(1), (2, 4)),
    exact("unsqueeze/last", lambda x: x.unsqueeze(2), (3, 4)),
    exact("slice/dim1_1_5", lambda x: x[:, 1:5], (3, 8, 4)),
    exact("slice/lastdim", lambda x: x[..., 1:3], (3, 8, 4)),
    exact("slice/step2", lambda x: x[:, 0:8:2], (3, 8, 4)),
    exact("slice/neg_end", lambda x: x[:, 1:-1], (3, 8, 4)),
    exact("permute/rot3d", lambda x: x.permute(2, 0, 1).contiguous(), (2, 3, 4)),
    exact("permute/mid4d", lambda x: x.permute(0, 2, 1, 3).contiguous(), (1, 8, 4, 16)),
    exact("permute/t2d", lambda x: x.permute(1, 0).contiguous(), (3, 5)),
    exact("permute/shuffle4d", lambda x: x.permute(3, 1, 0, 2).contiguous(), (2, 3, 4, 5)),
    exact("cat/dim0_3", lambda *xs: torch.cat(xs, 0), (2, 3), (2, 3), (2, 3)),
    exact("cat/dim1_2", lambda *xs: torch.cat(xs, 1), (1, 4, 8), (1, 4, 8)),
    exact("cat/dim2_3", lambda *xs: torch.cat(xs, 2), (2, 3, 4), (2, 3, 4), (2, 3, 4)),
    exact("cat/uneven", lambda *xs: torch.cat(xs, 1), (2, 1, 4), (2, 3, 4), (2, 2, 4)),
    exact("embedding/small", lambda *args: F.embedding(*args), [0, 3, 15, 7], weights=[(16, 8)]),
    exact("embedding/bart_tok", lambda *args: F.embedding(*args), [[1, 5, 1023, 0, 42]], weights=[(1024, 768)]),
]


def rms_norm(name, *shape, x=None, weight=None):
    def normalize(x, weight):
        return x * torch.rsqrt(x.pow(2).mean(dim=-1, keepdim=True) + 1e-6) * weight

    weight = weight or ramp(shape[-1], low=0.5, high=1.5)
    return loose(f"rms_norm/{name}", normalize, x or ramp(*shape), weights=[weight])


def rows_of_five_magnitudes():
    return (10.0 ** torch.arange(-2, 3)[:, None] * torch.linspace(-1, 1, 256))[None, None]


def rows_of_mixed_sign():
    row = torch.linspace(0.1, 1, 128)
    return torch.stack([-row, torch.full_like(row, 1e-4), row * (-1) ** torch.arange(128), row])[None, None]


def signed_weight_with_zeros():
    return torch.linspace(-1, 1, 128).index_fill(0, torch.tensor([0, 64]), 0)


def layer_norm(name, *shape, x=None, affine=True):
    weights = [ramp(shape[-1], low=0.5, high=1.5), ramp(shape[-1], low=-0.25, high=0.25)] if affine else []
    return case(f"layer_norm/{name}", lambda x, *w: F.layer_norm(x, x.shape[-1:], *w), x or shape, weights=weights)


NORMS = [
    rms_norm("baseline", 1, 1, 7, 896),
    rms_norm("width_eq_wg", 1, 1, 1, 64),
    rms_norm("width_lt_wg", 1, 1, 1, 32),
    rms_norm("width_1", x=[[[[0.7]]]], weight=[1.3]),
    rms_norm("width_100", 1, 1, 1, 100),
    rms_norm("width_130", 1, 1, 1, 130),
    rms_norm("rank4_guard", 1, 5, 4, 128),
    rms_norm("many_rows", 1, 1, 1024, 64),
    rms_norm("distinct_rows", 256, x=rows_of_five_magnitudes),
    rms_norm("single_row", 1, 1, 1, 896),
    rms_norm("mixed_sign", 128, x=rows_of_mixed_sign),
    rms_norm("llama_hidden_2048", 1, 1, 1, 2048),
    rms_norm("large_4096", 1, 1, 1, 4096),
    rms_norm("large_8192", 1, 1, 1, 8192),
    rms_norm("weight_zeros_neg", 1, 1, 1, 128, weight=signed_weight_with_zeros),
    layer_norm("affine_mat", 4, 128),
    layer_norm("affine_rank3", 1, 16, 768),
    layer_norm("no_affine", 4, 128, affine=False),
    layer_norm("width_lt_wg", 8, 32),
    layer_norm("width_gt_wg", 4, 132),
    layer_norm("bart_hidden", 1024, x=ramp(1, 8, 1024)),
]


def linear(name, x, inputs, outputs, bias=True):
    weights = [randn(outputs, inputs, scale=inputs**-0.5), *([(outputs,)] if bias else [])]
    return case(f"linear_fp32/{name}", lambda *args: F.linear(*args), x, weights=weights)


def addmm(name, m, k, n):
    matrices = randn(m, k, scale=0.1), randn(k, n, scale=0.1)
    return case(f"addmm/{name}", lambda a, b, bias: torch.addmm(bias, a, b), *matrices, weights=[(n,)])


def conv(name, x, weight, op="conv2d", **options):
    weights = [randn(*weight, scale=1 / weight[-1]), (weight[0 if op == "conv2d" else 1],)]
    return case(f"conv2d/{name}", lambda *args: getattr(F, op)(*args, **options), x, weights=weights)


def plain_attention(*inputs):
    return F.scaled_dot_product_attention(*inputs)


def fused_attention(*inputs):
    import_module("executorch.backends.vulkan.custom_ops_lib")
    return torch.ops.et_vk.sdpa(*inputs)


def attention(name, heads, queries, keys, width, masked=False):
    """et_vk.sdpa exists only inside a blob, so the undelegated file has PyTorch's own attention."""
    inputs = [(1, heads, length, width) for length in (queries, keys, keys)]
    mask = [lambda: torch.randn(1, heads, queries, keys).clamp(-1, 0)] if masked else []
    return case(f"et_vk_sdpa/{name}", plain_attention, *inputs, weights=mask, vulkan=fused_attention)


PRODUCTS = [
    linear("bias_mat", (4, 64), 64, 32),
    linear("no_bias", (4, 64), 64, 32, bias=False),
    linear("rank3", ramp(1, 16, 768), 768, 768),
    linear("tall_m", (256, 128), 128, 64),
    linear("bart_proj", ramp(1, 8, 1024), 1024, 1024),
    linear("odd_k", (4, 63), 63, 32),
    addmm("small", 4, 16, 32),
    addmm("bart", 16, 768, 768),
    addmm("odd_k", 4, 15, 32),
    conv("conv3x3_pad1", (1, 8, 16, 16), (16, 8, 3, 3), padding=1),
    conv("patch_embed", (1, 3, 32, 32), (64, 3, 16, 16), stride=16),
    conv("strided", (1, 3, 16, 16), (8, 3, 3, 3), stride=2, padding=1),
    conv("depthwise", (1, 8, 8, 8), (8, 1, 3, 3), padding=1, groups=8),
    conv("transpose2x", (1, 4, 4, 4), (4, 4, 2, 2), "conv_transpose2d", stride=2),
    attention("selfattn_small", 4, 8, 8, 16),
    attention("selfattn_siglip", 12, 576, 576, 64),
    attention("asym_qpool", 8, 4, 16, 16),
    attention("masked_bart", 4, 8, 8, 16, masked=True),
    attention("d128_voxtral", 4, 6, 6, 128),
]

CASES = [*ADD, *MUL, *DIV, *ACTIVATIONS, *SELECTION, *COPIES, *NORMS, *PRODUCTS]

test_op = table_test(CASES, delegated="wholly")
