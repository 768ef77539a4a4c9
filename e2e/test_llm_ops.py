"""ExecuTorch's attention, cache and rotary ops, each against plain PyTorch in fp64."""

from importlib import import_module

import pytest
from table import CLOSE, F, as_module, nn, torch

import webpte

LENGTH = 12


def attention_module(kind, custom):
    """`custom` uses ExecuTorch's ops, and else their meaning."""
    from torch import _check

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            for name in ("keys", "values"):
                self.register_buffer(name, torch.zeros(2, LENGTH, 2, 8))

        def forward(self, q, k, v, position):
            start, count = position.item(), q.shape[1]
            _check(start >= 0)
            _check(start + count <= LENGTH)
            positions = (torch.arange(count) + start) * (5 if kind == "indices" else 1) % LENGTH
            mask = torch.where(torch.arange(LENGTH) <= positions[:, None], torch.arange(LENGTH) / 4, -torch.inf)
            if not custom:
                self.keys[:, positions], self.values[:, positions] = k, v
                mask = mask if kind == "indices" else mask.clamp(max=0)
                mask = mask[-1:] if kind == "unmasked" else mask
                heads = [x.transpose(1, 2) for x in (q, self.keys, self.values)]
                scale = None if kind == "joined" else 0.7
                return F.scaled_dot_product_attention(*heads, mask.to(q.dtype), scale=scale, enable_gqa=True).transpose(
                    1, 2
                )
            ops = torch.ops.llama
            if kind == "joined":
                return ops.sdpa_with_kv_cache(q, k, v, self.keys, self.values, start, count, None, 0.0, True)
            for new, cache in ((k, self.keys), (v, self.values)):
                if kind == "indices":
                    ops.update_cache_with_indices(new, cache, start, positions.expand(2, -1))
                else:
                    ops.update_cache(new, cache, start)
            given = mask if kind == "indices" else None
            return ops.custom_sdpa(q, self.keys, self.values, start, given, 0.0, kind == "causal", 0.7)

    return Attention()


def build_attention(kind):
    from webpte.exporter.golden import golden_runs

    import_module("executorch.extension.llm.custom_ops.custom_ops")
    torch.manual_seed(0)
    steps = [(0, 4), (4, 1), (5, 1), (2, 3), (5, 7)]
    calls = [(*(torch.randn(2, count, heads, 8) for heads in (6, 2, 2)), torch.tensor([at])) for at, count in steps]
    length = {1: torch.export.Dim("length", max=LENGTH - 1)}
    program = webpte.export(attention_module(kind, True), calls[0], dynamic_shapes=(length, length, length, None))
    return program, golden_runs(attention_module(kind, False), calls)


@pytest.mark.parametrize("kind", ["joined", "causal", "unmasked", "indices"])
def test_attention(kind, check_case):
    check_case(f"llama/{kind}", "portable", CLOSE, build_attention, kind)


def test_a_position_past_the_cache_is_refused(store, request):
    stored = store.get("llama/joined-portable", build_attention, "joined")
    *tensors, _ = stored.runs[0].inputs
    with request.getfixturevalue("browser").load(stored.pte) as model:
        for position in (-1, 9):
            with pytest.raises(webpte.Error, match=f"4 tokens at position {position} don't fit a context of {LENGTH}"):
                model.run(*tensors, [position])


def build_rotary(op, shapes, scalars):
    from webpte.exporter.golden import golden_runs

    import_module("executorch.backends.vulkan.custom_ops_lib")
    torch.manual_seed(0)
    module = as_module(lambda *inputs: getattr(torch.ops.et_vk, op)(*inputs, *scalars))
    inputs = tuple(map(torch.randn, shapes))
    return webpte.export(module, inputs, lowering="stock-vulkan"), golden_runs(module, [inputs])


@pytest.mark.parametrize(
    ("op", "shapes", "scalars"),
    [
        ("apply_rotary_emb", [(2, 3, 4, 8), (2, 3, 2, 8), (3, 4), (3, 4)], []),
        ("apply_rotary_emb_hf", [(1, 3, 4, 16), (1, 3, 2, 16), (9, 8), (9, 8)], [5]),
        ("apply_rotary_emb_interleaved", [(2, 3, 8), (3, 8)], []),
    ],
)
def test_rotary(op, shapes, scalars, check_case):
    assert op.encode() in check_case(op, "stock-vulkan", CLOSE, build_rotary, op, shapes, scalars).pte.read_bytes()
