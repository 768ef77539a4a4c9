"""Models for which ExecuTorch's own Vulkan lowering writes a wrong file, or crashes. Ours must not."""

from functools import partial

import pytest
from table import case, nn, table_test, torch

import webpte

ours = partial(case, lowerings=("vulkan",))


def sliced_weight():
    return torch.randn(6, 4)[2:5]


def counter(reads_old_value):
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.full((4,), 7.0))

        def forward(self, x):
            old = self.total.clone()
            self.total.add_(x.relu())
            return (old if reads_old_value else self.total).sin() * x

    return Counter()


def twice(x):
    y = x.sigmoid()
    return y, y.clone()


def scaled_product(x, weight, bias):
    return torch.addmm(bias, x, weight.t(), beta=2, alpha=3).relu()


test_repaired = table_test(
    [
        ours("repaired/sliced_constant", lambda x, w: x * w, (3, 4), weights=[sliced_weight]),
        ours("repaired/unused_input", lambda x, y, z: torch.full_like(x, 2.0) * y - z, (3, 4), (3, 4), (3, 4)),
        ours("repaired/output_twice", twice, (3, 4)),
        ours("repaired/state", None, (4,), module=partial(counter, False), more=[[(4,)], [(4,)]]),
        ours("repaired/old_state", None, (4,), module=partial(counter, True), more=[[(4,)], [(4,)]]),
        ours("repaired/alpha_and_beta", scaled_product, (3, 4), weights=[(5, 4), (5,)]),
        ours("repaired/identity_permute", lambda x, w: (x @ w.permute(0, 1)).relu(), (4, 4), weights=[(4, 4)]),
        ours("repaired/long_rows", lambda x: x.relu(), (5, 4), dynamic=[{0: ("n", 1, 50000)}], more=[[(50000, 4)]]),
        ours(
            "repaired/long_batch", lambda x: x.relu(), (5, 3, 4), dynamic=[{0: ("n", 1, 5000)}], more=[[(5000, 3, 4)]]
        ),
    ]
)


@pytest.mark.exports
def test_an_integer_constant_that_would_wrap_is_refused():
    from table import as_module

    module = as_module(lambda x, big: x + big, [torch.tensor([2**40 + 5, 1])])
    with pytest.raises(webpte.Error, match="beyond 32 bits"):
        webpte.export(module, (torch.tensor([1, 2]),), lowering="vulkan")
