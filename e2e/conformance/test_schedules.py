"""Graphs for which the compiler takes a short cut, on the profile of a wide GPU."""

import pytest
from table import CLOSE, F, build, case, torch


def encode(x, projection, wide):
    q, k, v = F.linear(F.layer_norm(x, (24,)), projection * 0.2).unflatten(-1, (3, 2, 12)).permute(2, 0, 3, 1, 4)
    x = x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
    return x + F.gelu(F.linear(x, wide * 0.2)) @ wide * 0.2


def pooled(name, pick):
    return case(
        f"schedules/{name}",
        lambda *arguments: pick(encode(*arguments)),
        (2, 19, 24),
        weights=[(72, 24), (40, 24)],
        dynamic=[{1: ("tokens", 2, 64)}],
        more=[[(2, 2, 24)], [(2, 64, 24)]],
    )


def decode(x, kernel, colours, gain):
    x = F.silu(F.group_norm(F.conv2d(F.pad(x, (2, 1, 0, 3), "reflect"), kernel * 0.2), 2, gain))
    return F.conv2d(F.pad(x, (1, 1, 1, 1), "replicate"), colours * 0.1)


def shifted_windows(x, weight):
    normed = F.layer_norm(x, (12,))
    return (normed.roll((-3, 2), (0, 1)) @ weight * 0.2).roll((3, -2), (0, 1)) + normed


CASES = [
    case("schedules/few_channels", decode, (1, 4, 33, 35), weights=[(8, 4, 3, 3), (3, 8, 3, 3), (8,)]),
    case(
        "schedules/rolled",
        shifted_windows,
        (7, 5, 12),
        weights=[(12, 12)],
        dynamic=[{0: ("rows", 4, 40)}],
        more=[[(4, 5, 12)], [(40, 5, 12)]],
    ),
    pooled("last_token", lambda x: x[:, -1]),
    pooled("first_token_of_one_item", lambda x: x[1, 0]),
    pooled("two_tokens", lambda x: x[:, 0] - x[:, -1]),
    case(
        "schedules/one_row_of_a_cat",
        lambda x, w: torch.cat([(x @ w * 0.1).tanh(), x[:2].exp(), (x @ w.T * 0.1)]).sin()[6],
        (5, 12),
        weights=[(12, 12)],
    ),
    case(
        "schedules/wide_depthwise",
        lambda x, point, w: F.conv2d(F.conv2d(x, point), w * 0.1, padding=3, groups=8),
        (1, 4, 10, 12),
        weights=[(8, 4, 1, 1), (8, 1, 7, 7)],
    ),
    case(
        "schedules/resized_between_convolutions",
        lambda x, w: F.conv2d(F.interpolate(F.conv2d(x, w * 0.2), size=(9, 11), mode="bicubic"), w * 0.2),
        (2, 8, 6, 7),
        weights=[(8, 8, 2, 2)],
    ),
    case(
        "schedules/packed_weight",
        lambda x, levels, scales: F.linear(x, levels * scales * 0.01),
        (37, 136),
        weights=[lambda: torch.randint(-128, 128, (44, 136), dtype=torch.int8), (44, 1)],
    ),
    case("schedules/long_odd_rows", lambda x: (F.log_softmax(x, -1), x.T.amax(0)), (2, 5003)),
    case("schedules/long_strided_rows", lambda x: F.layer_norm(x.T, (1237,)), (1237, 9)),
]


@pytest.mark.parametrize("case", CASES, ids=lambda each: each.name)
def test_schedule(case, check_case):
    check_case(case.name, "portable", CLOSE, build, case, "portable", profile="discrete")
