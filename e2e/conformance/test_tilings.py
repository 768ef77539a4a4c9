"""Tilings that only large shapes would pick, forced on small ones that no tile divides."""

import pytest
from table import CLOSE, F, build, case, torch

GEMM_FIELDS = ("stages", "rows", "quads", "tx", "ty", "slices", "depth", "parts")
GEMMS = [
    (1, 3, 2, 8, 4, 2, 2, 3),
    (2, 2, 1, 4, 8, 1, 1, 1),
    (0, 1, 1, 16, 1, 8, 2, 6),
    (1, 7, 2, 8, 4, 2, 2, 3),
    (1, 8, 2, 16, 16, 1, 4, 1),
    (1, 5, 2, 8, 8, 1, 2, 2),
    (1, 4, 3, 8, 16, 1, 4, 1),
    (2, 16, 2, 16, 8, 1, 2, 1),
    (1, 8, 1, 16, 4, 4, 2, 1),
    (1, 4, 2, 4, 4, 8, 2, 1),
    (1, 4, 1, 8, 8, 4, 4, 4),
    (1, 2, 1, 4, 4, 16, 2, 1),
    (0, 4, 1, 4, 2, 16, 1, 2),
    (0, 3, 1, 2, 1, 128, 2, 1),
    (0, 1, 1, 1, 1, 64, 2, 3),
    (1, 5, 1, 1, 8, 4, 2, 1),
    (1, 2, 1, 1, 16, 2, 4, 2),
    (1, 4, 2, 2, 16, 1, 2, 1),
]
ATTENTION_FIELDS = ("rows", "runs", "tx", "ty", "depth", "parts")
ATTENTIONS = [
    (3, 2, 8, 8, 4, 3),
    (1, 2, 16, 4, 8, 1),
    (1, 1, 64, 1, 1, 4),
    (7, 1, 8, 8, 4, 1),
    (8, 1, 16, 8, 4, 2),
    (1, 1, 256, 1, 1, 1),
    (1, 1, 256, 1, 1, 4),
]

PRODUCTS = case(
    "tilings/products",
    lambda image, x, a, b, kernel, weight, bias: (
        F.conv2d(image, kernel * 0.1, bias[:22], padding=1, stride=(2, 1)).relu(),
        F.conv2d(image[:, :3], kernel[:, :3] * 0.2, padding=2, dilation=2),
        F.linear(x, weight * 0.1, bias),
        F.linear(x[:, :131], weight[:, :131] * 0.1).tanh(),
        a @ b * 0.1,
    ),
    *[(2, 12, 11, 9), (67, 392), (3, 37, 70), (3, 70, 29)],
    weights=[(22, 12, 3, 3), (70, 392), (70,)],
)
VARYING_PRODUCTS = case(
    "tilings/varying_products",
    lambda x, y, weight: (F.linear(x, weight * 0.1), x.T @ y * 0.1),
    *[(67, 136), (67, 21)],
    weights=[(36, 136)],
    dynamic=[{0: ("rows", 1, 300)}] * 2,
    more=[((rows, 136), (rows, 21)) for rows in (1, 3, 258)],
)


def attend(q, k, v, mask):
    return F.scaled_dot_product_attention(q, k, v, mask), F.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_inputs(queries, keys):
    """The first query sees no key, and the second none until the last block."""

    def mask():
        visible = torch.rand(queries, keys) > 0.3
        visible[0], visible[1:2, :-2] = False, False
        return visible

    return (2, 3, queries, 24), (2, 3, keys, 24), (2, 3, keys, 20), mask


QUERIES, KEYS = ("queries", 1, 80), ("keys", 1, 700)
ATTENTION = case("tilings/attention", attend, *attention_inputs(37, 301))
VARYING_ATTENTION = case(
    "tilings/varying_attention",
    attend,
    *attention_inputs(37, 75),
    dynamic=[{2: QUERIES}, {2: KEYS}, {2: KEYS}, {0: QUERIES, 1: KEYS}],
    more=[attention_inputs(*sizes) for sizes in [(2, 511), (2, 513), (1, 700), (70, 3)]],
)


def settings(kernel, fields, tilings, cases):
    """The first three tilings, which between them have every form of the kernel, always run on the first case."""
    return [
        pytest.param(
            each,
            {kernel: dict(zip(fields, tiling, strict=True))},
            id=f"{each.name}-{'x'.join(map(str, tiling))}",
            marks=[] if each is cases[0] and tiling in tilings[:3] else pytest.mark.slow,
        )
        for each in cases
        for tiling in tilings
    ]


@pytest.mark.parametrize(
    ("case", "forced"),
    [
        *settings("gemm", GEMM_FIELDS, GEMMS, [PRODUCTS, VARYING_PRODUCTS]),
        *settings("attention", ATTENTION_FIELDS, ATTENTIONS, [ATTENTION, VARYING_ATTENTION]),
        pytest.param(VARYING_ATTENTION, {}, id="chosen-by-length", marks=pytest.mark.slow),
    ],
)
def test_tiling(case, forced, check_case):
    profile = {"units": 132, "threads": 65536, **forced}
    check_case(case.name, "portable", CLOSE, build, case, "portable", profile=profile)
