"""Ordinary PyTorch that ExecuTorch cannot take as it is, and that `webpte.export` rewrites."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from sweeps import portable_test, slow_test
from table import F, as_module, build, case, nn, ramp, torch

import webpte
from webpte.compare import Tolerance

tight = partial(case, tolerance=Tolerance(atol=1e-5, rtol=2e-5))
HALF = Tolerance(atol=1e-2, rtol=1e-2)
ROWS = {0: ("rows", 2, 40)}


def complex_normal(*shape):
    return lambda: torch.randn(shape, dtype=torch.complex64)


def spectral_layer(x, weight):
    spectrum, kept = torch.fft.rfft2(x), torch.zeros(2, 3, 4, 3, dtype=torch.complex64)
    kept[..., :2, :2] = torch.einsum("bixy,ioxy->boxy", spectrum[..., :2, :2], weight)
    return torch.fft.irfft2(kept)


def filtered(x, window):
    spectrum = torch.stft(x, 16, 8, window=window, return_complex=True)
    return torch.istft(spectrum * spectrum.abs().sigmoid(), 16, 8, window=window)


def complex_moves(z):
    joined = torch.cat([z, z.real], 1)
    chosen = torch.where(z.real > 0, z, 1j)
    return (
        joined.flip(0)[1:].mT.sum(0),
        F.pad(z, (1, 2)).mean(1),
        chosen.cumsum(0),
        torch.fft.fftshift(z),
        z.conj().imag,
    )


def recurrent(name, first=(5, 2, 3), **options):
    def module():
        return getattr(nn, name)(3, 4, **options)

    length = int(options.get("batch_first", False))
    more = [((*first[:length], size, *first[length + 1 :]),) for size in (1, 11)]
    dynamic = [{length: ("length", 1, 11)}]
    return tight(f"recurrent/{name}", None, first, module=module, dynamic=dynamic, more=more)


@dataclass
class Result:
    label: str
    halves: list


def with_zeroed_diagonal(x):
    copy = x.clone()
    copy.diagonal(1, 2, 0).zero_()
    return copy


def translator():
    class Translator(nn.Transformer):
        def forward(self, source, target, padding):
            mask = self.generate_square_subsequent_mask(target.shape[1])
            return super().forward(source, target, tgt_mask=mask, src_key_padding_mask=padding)

    return Translator(8, 2, 1, 1, 8, batch_first=True)


def resized(x, theta):
    grids = [F.affine_grid(theta, (2, 1, 3, x.shape[2]), corners) for corners in (False, True)]
    return F.max_pool1d(x, 3, 2), x * torch.linspace(-1, 3, x.shape[2]), torch.cdist(x.mT, x.mT + 1), *grids


def padded_and_cropped(x):
    return F.pad(x, (0, -x.shape[1] % 8)).cumsum(1)[:, : x.shape[1]] * 2


def with_float32_of_its_own(x, weight, scale):
    scores = F.linear(x + torch.arange(4.0).sin(), weight).masked_fill(x.new_ones(3, 1).cumsum(0) > 2, -1e9).softmax(1)
    totals = torch.zeros(2, 4).index_add(0, torch.tensor([0, 1, 0]), scores)
    return F.layer_norm(totals, (4,), scale), torch.fft.rfft(x).abs()


def angles(x):
    return x * (torch.arange(4, dtype=torch.float64) * 1e9 + 0.5).sin().float()


QUICK = [
    tight("recurrent/long", None, (40, 1, 3), module=lambda: nn.GRU(3, 4)),
    tight("complex/spectrum", lambda x: (torch.fft.rfft(x) * 2j).abs(), (2, 8)),
    tight("objects", lambda x: Result("label", [x + 1, torch.distributions.Normal(x * 2, x.exp())]), (3,)),
    tight("empty/dynamic", lambda x: F.pad(x, (1, 1), "circular"), (2, 1, 4), dynamic=[ROWS], more=[((5, 1, 4),)]),
    case("f16/mixed", with_float32_of_its_own, (3, 4), weights=[(4, 4), (4,)], precision="f16", tolerance=HALF),
    tight("doubles", angles, (4,)),
    tight("unbounded", lambda x, counts: x.repeat_interleave(counts, 0), (2, 3), [1, 2], more=[((2, 3), [0, 300])]),
]
FURTHER = [
    recurrent("LSTM", (2, 5, 3), num_layers=2, bidirectional=True, batch_first=True, proj_size=2),
    recurrent("GRU", bias=False),
    recurrent("RNN", (5, 3), nonlinearity="relu"),
    tight("transformer", None, (2, 4, 8), (2, 3, 8), [[False] * 4, [False, False, True, True]], module=translator),
    tight("complex/layer", spectral_layer, (2, 3, 4, 4), weights=[complex_normal(3, 3, 2, 2)]),
    tight("complex/filter", filtered, (40,), weights=[ramp(16, low=0.5)]),
    tight("complex/moves", complex_moves, complex_normal(3, 4)),
    tight("complex/arithmetic", lambda z, x: (x / z - z**2, z / (1 + 2j), z @ z.mH), complex_normal(2, 3), (2, 3)),
    tight("complex/functions", lambda z: (z.exp(), z.log(), z.sqrt(), z.angle(), 2**z), complex_normal(5)),
    tight("complex/parts", lambda x, y: (torch.polar(x, y) * torch.complex(y, x)).real, (5,), (5,)),
    tight(
        "spectrogram/dynamic",
        lambda x, window: torch.stft(x, 16, 4, window=window, return_complex=True).abs(),
        (2, 40),
        weights=[(16,)],
        dynamic=[{1: ("length", 32, 99)}],
        more=[((2, 33),), ((2, 99),)],
    ),
    tight(
        "dynamic/stand_ins",
        resized,
        (2, 3, 8),
        (2, 2, 3),
        dynamic=[{2: ("length", 6, 40)}],
        more=[((2, 3, 37), (2, 2, 3))],
    ),
    tight(
        "dynamic/padding", padded_and_cropped, (2, 5), dynamic=[{1: ("length", 2, 40)}], more=[((2, 16),), ((2, 3),)]
    ),
    tight(
        "dynamic/factor",
        lambda x: F.interpolate(x, scale_factor=1.5) + 1,
        (4, 1, 6),
        dynamic=[{2: ("length", 4, 9)}],
        more=[((4, 1, 7),)],
    ),
    tight("linalg/inverse", lambda x: (x.inverse(), torch.linalg.solve(x, x[0])), [[0.0, 2, 1], [3, 1, 0], [1, 0, 4]]),
    tight("linalg/determinant", lambda x: (x.det(), *x.slogdet()), [[[0.0, 2], [3, 1]], [[0, 1], [0, 2]]]),
    tight("special/gamma", lambda x: (x.lgamma(), x.digamma()), ramp(50, low=-3.3, high=30)),
    case("special/erfc", lambda x: x.erfc(), ramp(50, low=-3, high=8), tolerance=Tolerance(rtol=2e-5)),
    tight("special/others", lambda x, y: (x.exp2(), x.hypot(y), x.copysign(y), x.signbit()), (9,), (9,)),
    tight("special/nan", lambda x, y: (x.fmax(y), x.fmin(y), x.median()), [1, np.nan, 3], [np.nan, 2, 0]),
    tight("order", lambda x: (*x.median(1), x.median(), *x.kthvalue(2, 0, True)), (3, 6)),
    tight("histogram", lambda x: (x.histc(5, -1, 1), x.histc(3), x.abs().long().bincount(minlength=2)), (40,)),
    tight("logcumsumexp", lambda x: (x * 100).logcumsumexp(0), (5, 2), dynamic=[ROWS], more=[((33, 2),)]),
    tight("bilinear", lambda *operands: F.bilinear(*operands), (2, 3), (2, 4), weights=[(5, 3, 4), (5,)]),
    tight("masked_columns", lambda x: (x[:, x[0] > 0][:, None] * x[x[:, 0] > 0][None, :, :1]).permute(2, 0, 1), (4, 6)),
    tight("diagonal", with_zeroed_diagonal, (3, 2, 4)),
    tight("triangles", lambda x: (x[*torch.triu_indices(3, 4, 1)], x[*torch.tril_indices(3, 4)]), (3, 4)),
    tight("shifts", lambda i: (i << 2, i >> i), [1, 2, 9]),
]

test_quick = portable_test(QUICK)
test_further = slow_test(FURTHER)
test_vulkan = slow_test(QUICK + FURTHER, "vulkan")


def draws(zeros, weights):
    uniform, exponential = zeros.clone().uniform_(2, 4), zeros.clone().exponential_(4)
    many = torch.multinomial(weights, len(zeros), replacement=True)
    return uniform, exponential, torch.normal(zeros + 3, 2), many, torch.multinomial(weights.expand(len(zeros), 3), 2)


@pytest.mark.slow
@pytest.mark.exports
def test_random_draws_have_their_distributions(browser):
    inputs = torch.zeros(20_000), torch.tensor([1.0, 0, 3])
    with browser.load(webpte.export(as_module(draws), inputs)) as model:
        *values, pairs = model.run(*inputs)
    moments = [(each.mean(), each.std()) for each in (*values, pairs[:, 0])]
    np.testing.assert_allclose(moments, [(3, 3**-0.5), (0.25, 0.25), (3, 2), *[(1.5, 0.75**0.5)] * 2], rtol=0.06)
    assert (np.sort(pairs) == [0, 2]).all() and 1 not in values[-1]


@pytest.mark.exports
@pytest.mark.parametrize("hinted", [False, True])
def test_an_assumption_that_a_declared_size_breaks_is_refused(hinted):
    size = torch.export.Dim.DYNAMIC(max=40) if hinted else torch.export.Dim("size", max=40)
    module = as_module(lambda x: x + 1 if x.shape[0] == 10 else x * 2)
    with pytest.raises(webpte.Error, match="false where dimension 0 of inputs_0 is 10"):
        webpte.export(module, (torch.ones(8),), dynamic_shapes=(({0: size},),))


@pytest.mark.exports
def test_a_size_that_the_lowering_fixes_is_refused(monkeypatch):
    from webpte.exporter.decompositions import DECOMPOSITIONS

    monkeypatch.setitem(DECOMPOSITIONS, torch.ops.aten.sin.default, lambda x: x / int(x.shape[0]))
    with pytest.raises(webpte.Error, match="fixed dimension 0 of inputs_0 at 2"):
        build(case("", lambda x: x.sin(), (2,), dynamic=[ROWS]), "portable")


@pytest.mark.exports
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, w: x * w.mul_(2), r"changes its parameter weights\.0"),
        (lambda x, w: (x.double() * w).float(), "is float64"),
        (lambda x, w: torch.complex(x, w).tanh(), "applies tanh to a complex tensor"),
    ],
    ids=["parameter", "float64", "complex"],
)
def test_what_cannot_be_rewritten_is_named(function, message):
    with pytest.raises(webpte.Error, match=message):
        build(case("", function, (3,), weights=[(3,)]), "portable")
