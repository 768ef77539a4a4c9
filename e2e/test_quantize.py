"""`quantize=`: the browser against fp64 on the dequantized weights, and those weights against the originals."""

import copy

import numpy as np
import pytest
from language_models import unpack_into
from table import nn, torch

import webpte


def network():
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(50, 64), nn.Linear(64, 50)
            self.head.weight = self.table.weight
            self.filters = nn.Conv1d(64, 40, 3, padding=1)
            self.odd = nn.Linear(40, 256)  # no whole groups
            self.columns = nn.Parameter(torch.randn(256, 64) / 16)

        def forward(self, ids):
            x = self.filters(self.table(ids).transpose(1, 2)).transpose(1, 2)
            return self.head(self.odd(x).relu() @ self.columns)

    torch.manual_seed(0)
    return Network()


def dequantized(model, inputs, scheme):
    from webpte.exporter.quantize import quantize_weights
    from webpte.exporter.trace import trace

    program, twin = trace(model, inputs), copy.deepcopy(model)
    parameters = dict(program.graph_signature.inputs_to_parameters)
    quantize_weights([program], scheme)
    unpack_into(twin, program, parameters)
    return twin


def build(scheme, lowering):
    from webpte.exporter.golden import golden_runs

    model, calls = network(), [(torch.randint(50, (2, 9)),), (torch.randint(50, (2, 1)),)]
    lengths = ({1: torch.export.Dim("length", max=16)},)
    program = webpte.export(model, calls[0], dynamic_shapes=lengths, quantize=scheme, lowering=lowering)
    return program, golden_runs(dequantized(model, calls[0], scheme), calls)


@pytest.mark.parametrize(
    ("scheme", "lowering", "weight_bytes"),
    [
        ("int8", "portable", 37_504),
        ("int4", "portable", 29_312),
        pytest.param("int4", "vulkan", 29_312, marks=pytest.mark.slow),
    ],
)
def test_weights_stay_packed(scheme, lowering, weight_bytes, check_case, request):
    stored = check_case(f"quantize/{scheme}", lowering, None, build, scheme, lowering)
    with request.getfixturevalue("browser").load(stored.pte) as model:
        on_gpu = model.describe()["bytes"]["weights"]
    # Scales, biases and the program itself come on top.
    assert weight_bytes < on_gpu < weight_bytes + 5000
    assert weight_bytes < stored.pte.stat().st_size < weight_bytes + 14_000


def linear(weight):
    layer = nn.Linear(weight.shape[1], len(weight), bias=False)
    layer.weight.data = weight
    return layer, (torch.ones(1, weight.shape[1]),)


@pytest.mark.exports
@pytest.mark.parametrize(("scheme", "most_error"), [("int8", 0.007), ("int4", 0.085)])
@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e9])
def test_weights_come_back_close(scheme, most_error, scale):
    weight = torch.randn(64, 128, generator=torch.Generator().manual_seed(0)) * scale
    weight[3] = 0
    layer, inputs = linear(weight.clone())
    result = dequantized(layer, inputs, scheme).weight.data
    assert 0 < (result - weight).norm() / weight.norm() < most_error
    assert not result[3].any()
    assert layer.weight.equal(weight)


@pytest.mark.exports
def test_a_large_table_takes_four_bits(monkeypatch, browser):
    monkeypatch.setattr("webpte.exporter.quantize.LARGEST_INT8_TABLE", 0)
    model, ids = network(), torch.tensor([[49, 0, 7]])
    twin = dequantized(model, (ids,), "int4")
    assert len(twin.table.weight[0, :32].unique()) <= 16
    with browser.load(webpte.export(model, (ids,), quantize="int4")) as loaded:
        np.testing.assert_allclose(loaded.run(ids)[0], twin(ids).detach(), atol=1e-4)


@pytest.mark.exports
@pytest.mark.parametrize(
    ("width", "fill", "scheme", "problem"),
    [(32, np.inf, "int8", "weight holds inf or NaN"), (8, 1.0, "int4", "nothing to quantize"), (32, 1.0, "q4", "q4")],
)
def test_refusals(width, fill, scheme, problem):
    with pytest.raises(webpte.Error, match=problem):
        webpte.export(*linear(torch.full((4, width), fill)), quantize=scheme)
