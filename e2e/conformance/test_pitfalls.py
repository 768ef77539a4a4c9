"""Mistakes that other runtimes have shipped, each as a small case with its near relations."""

from functools import partial
from math import inf, log, nan

from sweeps import in_lowerings, portable_test, slow_test
from table import F, case, ramp, table_test, torch

from webpte.compare import EXACT, Tolerance

exact = partial(case, tolerance=EXACT)
# With no absolute part, so that a tail which rounds to zero fails.
precise = partial(case, tolerance=Tolerance(atol=1e-37, rtol=2e-5))
close = partial(case, tolerance=Tolerance(atol=1e-5, rtol=1e-5))
half = partial(case, tolerance=Tolerance(atol=1e-3, rtol=1e-3))


def halves(values):
    return lambda: torch.tensor(values).half()


def count(*shape):
    return lambda: torch.arange(float(torch.Size(shape).numel())).reshape(shape)


def full(value, *shape):
    return lambda: torch.full(shape, value)


ELEMENTWISE = [
    close(
        "saturation",
        lambda x: (x.tanh(), F.gelu(x, approximate="tanh"), F.gelu(x), x.sigmoid(), F.silu(x), F.elu(x), x.erf()),
        [-1e30, -1000.0, -89.0, -13.24, 20.0, 89.0, 1000.0, 1e30],
    ),
    exact(
        "powers",
        lambda x, y: (x**y, x**3, (-2.0) ** y),
        [-2.0, -3.0, 0.0, -0.5, -1.0],
        [2.0, 3.0, 0.0, -3.0, 101.0],
    ),
    exact(
        "exact_quotients",
        lambda n, d: ((n * d / d).ceil(), (n * d / d).floor(), (n * d) // d),
        lambda: torch.arange(1.0, 200)[:, None],
        lambda: torch.arange(1.0, 200),
    ),
    exact(
        "signs_in_division",
        lambda a, b: [
            result
            for x, y in [(a, b), (a.float(), b.float())]
            for result in (x.div(y, rounding_mode="trunc"), x.div(y, rounding_mode="floor"), x % y, x.fmod(y))
        ],
        [-7, 7, -7, 7, -6, 0],
        [2, -2, -2, 2, 3, -5],
    ),
    exact("alpha", lambda x, y: (x.sub(y, alpha=2), x.add(y, alpha=-3), torch.rsub(x, y, alpha=2)), [5.0], [1.0]),
    exact(
        "nan",
        lambda x, y: (
            *(torch.where(x.isnan(), 0.0, x), x != x, x == y, x < y, x >= y, x.isinf(), x.bool()),
            *(torch.maximum(x, y), torch.minimum(y, x), x.relu(), x.clamp(-1, 1), x.amax(), x.amin(), x.argmax()),
        ),
        [1.0, nan, inf, -inf],
        [nan, 1.0, inf, 0.0],
    ),
    exact("special_constants", lambda x: (x * inf, x + -inf, x + nan, x.masked_fill(x > 0, -inf)), [2.0, -2.0, 0.0]),
    exact(
        "discarded_infinity",
        lambda n: torch.where(n < 8, n, 8 + ((n / 8).log() / log(16) * 8).long()),
        [0, 1, 8, 15, 16, 32, 63, 64, 128],
    ),
    exact(
        "numbers_out_of_range",
        lambda x, byte, minus_one: (
            *(x == 2**31, x < 2**31, x > -(2**31) - 1, x >= 2**40),
            *(byte < 300.0, byte < 300, byte == -1, byte == minus_one, minus_one > byte),
        ),
        [2**31 - 1, -(2**31), 0],
        lambda: torch.tensor([255, 3], dtype=torch.uint8),
        lambda: torch.tensor(-1),
    ),
    exact(
        "wide_sizes",
        lambda x: (torch.full_like(x, x.shape[0] * -(2**30)), x.new_full((2,), x.shape[0] * 2**30)),
        [1.0, 2.0, 3.0],
        dynamic=[{0: ("n", 1, 9)}],
        more=[([1.0],), ([1.0] * 5,), ([3.0],)],
    ),
    exact("wide_range", lambda x: x + torch.arange(-(2**31), 2**31, 2**31 - 1), [0]),
    exact("ties_to_even", lambda x: x.round(), [0.5, 1.5, 2.5, -0.5, -1.5, 8388607.5, 0.49999997]),
    precise("tails", lambda x: (F.softplus(x), x.expm1(), x.abs().log1p(), x.sigmoid()), [80.0, -12.3392, 1e-9, -60.0]),
    close("large_angles", lambda x: (x.sin(), x.cos()), [1e5, -1e5, 12345.678, 3.1415927, 1e9, 1e30]),
]


def attend(q, k, v, mask=None):
    return F.scaled_dot_product_attention(q, k, v, mask)


SOFTMAX = [
    close(
        "negative_rows",
        lambda *rows: [result for x in rows for result in (x.softmax(-1), x.log_softmax(-1), x.amax(-1))],
        *(full(-200.0, 1, length) for length in (12, 70, 1001)),
    ),
    close("huge_scale", lambda x: ((x * 1e10).softmax(-1), (x * 1e10).log_softmax(-1).amax(-1)), (3, 70)),
    close(
        "masked_rows",
        lambda x, mask, scores: (attend(x, x, x, mask), attend(x, x, x, scores), scores.softmax(-1)),
        full(1.0, 1, 1, 2, 4),
        [[True, True], [False, False]],
        [[-inf, 0.0], [-inf, -inf]],
    ),
    close(
        "every_key_counts",
        lambda *values: [attend(v * 0, v * 0, v) for v in values],
        *(lambda n=n: torch.arange(float(n))[:, None].repeat(1, 1, 1, 8) for n in (32, 33, 131)),
    ),
    close("logsumexp", lambda x: x.logsumexp(1), [[100.0, 100.0], [-1000.0, -1001.0], [-inf, -inf], [inf, 0.0]]),
    close(
        "cancelling_variance",
        lambda x: (F.layer_norm(x, (4,)), x.var(), F.group_norm(x[None, None], 1), F.instance_norm(x[None, None])),
        [40000.0, 40001.0, 40002.0, 40003.0],
    ),
]


def find_peaks(x):
    y = x * 1.37
    peak = y.amax(-1, keepdim=True)
    return y == peak, y.float() == peak.float()


HALF_PRECISION = [
    half(
        "half_squares",
        lambda x, y: (F.layer_norm(x, (4,)), F.rms_norm(y, (4,), eps=1e-6), F.group_norm(x[None, None], 1), x.std()),
        halves([800.0, -800.0, 0.0, 0.0]),
        halves([300.0] * 4),
    ),
    exact(
        "half_sums",
        lambda x, y: (x @ y, (x * 200).sum(), y.repeat(500).mean(), F.conv1d(x[None], y[None, None])),
        halves([256.0, 256.0, -256.0, -256.0]),
        halves([200.0] * 4),
    ),
    # Both scalars are beyond float16. 0 * -1e5 must not be NaN; whether 1 * -1e5 overflows depends on fusion.
    exact("half_mask", lambda x: ((x * -1e5)[:1], (x / 4) * -(2.0**17)), [0.0, 1.0], precision="f16"),
    exact("half_peaks", find_peaks, lambda: torch.arange(1, 65).half().view(4, 16) / 7),
    close(
        "short_then_long",
        lambda x: (x.mean(), x[None] @ x[:, None]),
        ramp(8, low=100, high=101),
        dynamic=[{0: ("n", 2, 1 << 20)}],
        more=[[ramp(1 << 20, low=100, high=101)]],
    ),
    exact(
        "half_indices",
        lambda x, w: (F.conv_transpose1d(x, w, stride=2), x.flip(-1), F.interpolate(x[None], scale_factor=(1, 2))),
        lambda: (torch.arange(3000) % 7).half().view(1, 1, -1),
        halves([[[1.0, 1.0]]]),
    ),
]


def merge_heads(x):
    heads = x.view(2, 5, 2, 8).transpose(1, 2)
    return F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).reshape(2, 5, 16).view(-1, 16)


SHAPES = [
    close("view_of_attention", merge_heads, (2, 5, 16)),
    exact("lanes", lambda x, y: (x > y, (x > y) & (x > 1), (x <= y).any()), [1.0, 2.0, 3.0], [0.5, 0.5, 5.0]),
    exact(
        "picking",
        lambda x, i, j: (x.index_select(0, i), x.index_select(-1, i // 2), x[j], x[:, j], x[j, j]),
        count(3, 2),
        [2, 0],
        [-1, 0],
    ),
    exact(
        "negative_dims",
        lambda x: (x.squeeze(-1), x.unsqueeze(-1), x.sum(-2), x.select(-2, -1), x[-3:-1], torch.cat([x, x], -1)),
        count(8, 1),
    ),
    exact(
        "empty",
        lambda none, column, nothing, one: (
            *(none + column, torch.cat([nothing, one]), torch.cat([none, column], 1), none.sum(1), none.prod(1)),
            *(none @ none.T, none.mean(1), none.softmax(1), none.any(), F.pad(none, (1, 1)), column[:0]),
        ),
        full(0.0, 2, 0),
        full(0.0, 2, 1),
        full(0.0, 0),
        [1.0],
    ),
    exact(
        "ties_and_repeats",
        lambda x, i: (x.argmax(), (-x).argmin(), *x.max(0), *x.sort(descending=True), x.index_add(0, i, x)),
        [1.0, 3.0, 3.0],
        [0, 0, 1],
    ),
    exact(
        "transposed_padding",
        lambda x, w: [F.conv_transpose1d(x, w, padding=1, stride=s, output_padding=s - 1) for s in (1, 2)],
        [[[1.0, 2.0, 3.0]]],
        weights=[full(1.0, 1, 1, 3)],
    ),
    exact(
        "pointwise_depthwise",
        lambda x, w, b: (F.conv2d(x, w, groups=2), F.conv2d(x, w, b, groups=2)),
        full(1.0, 1, 2, 1, 1),
        weights=[[[[[2.0]]], [[[3.0]]]], [10.0, 20.0]],
    ),
    exact(
        "nearest_pixels",
        lambda x: [
            *(F.interpolate(x[..., :n], size=(1, to)) for n, to in [(2, 82), (3, 123), (4, 94), (10, 5), (10, 30)]),
            *(F.interpolate(x, scale_factor=(rows, by)) for rows in (1, 130) for by in (1.05, 2.05, 0.3)),
        ],
        lambda: torch.arange(10, dtype=torch.uint8).view(1, 1, 1, 10),  # bytes, whose golden is PyTorch's own answer
    ),
    exact("one_tensor_twice", lambda x: ((x * x).sum(1), torch.cat([x, x]), x @ x.T, x + x.T), [[2.0], [3.0]]),
]

# A stock file records no least size, so it can be run with an empty reduction.
NO_KEYS = close(
    "no_keys",
    lambda q, k: (q @ k[1:].T).softmax(-1) @ k[1:],
    (12, 16),
    (6, 16),
    dynamic=[None, {0: ("n", 3, 9)}],
    more=[[(12, 16), (1, 16)]],
)

CASES = ELEMENTWISE + SOFTMAX + HALF_PRECISION + SHAPES

test_portable = portable_test(CASES)
test_vulkan = slow_test(CASES, "vulkan")
test_unfused = slow_test(CASES, fusion=False)
test_no_keys = table_test(in_lowerings([NO_KEYS], "stock-portable"))
