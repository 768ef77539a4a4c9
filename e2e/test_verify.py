"""`webpte.verify`: its inputs, its verdict, and the op that it blames."""

import copy
import re

import numpy as np
import pytest
from table import as_module, nn, torch

import webpte
from webpte.report import Report

pytestmark = pytest.mark.exports

SLIGHTLY_WRONG = "x *= 1.001;"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """Exported once, because every fault is planted in the browser."""
    import networks

    from webpte.verification.module import ModuleSubject

    return ModuleSubject(*networks.deep(), None, tmp_path_factory.mktemp("cases"))


def plant(sabotage, subject, op, statement, occurrence=0):
    """Spoil one of the shaders that compute `op`."""
    with sabotage.browser.load(subject.source) as model:
        dispatches = [each for each in model.describe()["dispatches"] if op in each["ops"]]
    sabotage.rewrite_stores(statement, only=dispatches[occurrence]["wgsl"])


def test_a_deep_model_passes_with_no_tuning(browser, deep):
    result = deep.check(browser, None, None)
    assert result.problems == []
    assert sum(node.op == "call_function" for node in deep.graph.nodes) >= 100
    modules = {layer.operation.module for layer in result.layers}
    assert {"stem", "depthwise", "blocks.0.key", "blocks.1.down", "head"} <= modules
    assert not any(layer.problem for layer in result.layers)
    assert result.kernels


@pytest.mark.parametrize(
    ("op", "occurrence", "blamed", "module", "code"),
    [
        ("convolution", 0, "conv2d", "stem", "self.stem(image)"),
        ("convolution", 1, "conv2d", "depthwise", "self.depthwise("),
        ("addmm", 0, "linear", "blocks.0.query", "part(normed)"),
        ("bmm", 0, "scaled_dot_product_attention", "blocks.0", "F.scaled_dot_product_attention"),
        ("gelu", 1, "linear", "blocks.1.up", "self.up(x)"),
        ("cumsum", 0, "cumsum", "", "x.cumsum(1)"),  # the norm after it hides this fault from the outputs
        ("mean", -1, "mean", "", "logits.mean("),
        ("tanh", -1, "mul", "", "torch.tanh(logits)"),
    ],
)
def test_a_planted_error_of_a_thousandth_is_found(browser, sabotage, deep, op, occurrence, blamed, module, code):
    plant(sabotage, deep, op, SLIGHTLY_WRONG, occurrence)
    result = deep.check(browser, None, None)
    assert not Report([result]).passed
    layer = result.divergence.layer
    assert (layer.operation.op, layer.operation.module) == (blamed, module)
    assert re.search(r"networks\.py:\d+: .*" + re.escape(code), layer.operation.source)
    assert layer.inherited < 1e-5 < 1e-4 < layer.made < 1e-2
    after = result.layers[result.layers.index(layer) + 1 :]
    assert not after or any(later.made < 1e-5 for later in after)


def test_a_wrong_partial_result_is_traced_to_its_op(browser, sabotage, deep):
    plant(sabotage, deep, "native_layer_norm", "x += 0.01;")
    divergence = deep.check(browser, None, None).divergence
    assert divergence.fused[0].module == "blocks.0.norm"
    assert divergence.layer.operation.op == "layer_norm" or "does part of layer_norm" in divergence.notes[0]


def test_a_gross_error_is_found_and_saved_as_a_case(browser, sabotage, deep):
    plant(sabotage, deep, "gelu", "x = x * 1e30 * 1e30;", 1)
    result = deep.check(browser, None, None)
    text = str(Report([result]))
    assert "first diverging op: linear in blocks.1.up" in text
    assert "fused with gelu in blocks.1" in text
    assert re.search(r"input float32\[1, 16, 16\], from -\d", text)
    assert re.search(r"result float32\[1, 16, 32\].* infinite", text)

    sabotage.repair()
    alone = webpte.verify(result.divergence.case, browser=browser)
    assert alone.passed and len(alone.cases[0].kernels) <= 2
    sabotage.rewrite_stores(SLIGHTLY_WRONG)
    assert not webpte.verify(result.divergence.case, browser=browser).passed


def test_a_float16_overflow_is_named(browser, tmp_path):
    import networks

    model, inputs = networks.deep()
    with torch.no_grad():
        model.blocks[1].up.weight *= 1e5
        model.blocks[1].down.weight *= 1e-3
    report = webpte.verify(model, inputs, precision="f16", browser=browser, case_dir=tmp_path)
    divergence = report.cases[0].divergence
    assert (divergence.layer.operation.op, divergence.layer.operation.module) == ("linear", "blocks.1.up")
    assert "overflows float16" in divergence.layer.problem
    assert not webpte.verify(divergence.case, browser=browser).passed


def small_network():
    return nn.Sequential(nn.Linear(32, 64), nn.BatchNorm1d(64), nn.Dropout(), nn.GELU(), nn.Linear(64, 8))


@pytest.mark.parametrize("options", [{"precision": "f16"}, {"quantize": "int4"}, {"lowering": "vulkan"}], ids=str)
def test_export_options_are_judged_at_their_own_precision(browser, sabotage, options):
    from webpte.verification.module import ModuleSubject

    model = small_network()
    before = copy.deepcopy(model.state_dict())
    subject = ModuleSubject(model, (torch.randn(16, 32),), None, None, **options)
    assert model.training
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)

    result = subject.check(browser, None, None)
    assert result.problems == []
    if "quantize" in options:
        assert result.l2 < 1e-5 < 1e-2 < result.quantization_l2
    sabotage.rewrite_stores("x = x * 1.02;" if "precision" in options else SLIGHTLY_WRONG)
    assert subject.check(browser, None, None).divergence


def test_nested_and_keyword_values_at_the_least_a_middle_and_the_largest_size(browser):
    class Nested(nn.Module):
        def forward(self, pair, *, scale, shift):
            total = pair["a"] * scale + pair["b"][0] - shift
            return {"total": total, "more": (total.max(1), [total > 0])}

    def pair(rows):
        return {"a": torch.randn(rows, 3), "b": [torch.randn(rows, 1)]}

    rows = {0: torch.export.Dim("rows", min=1, max=21)}
    report = webpte.verify(
        Nested(),
        [(pair(4),), (dict(reversed(pair(5).items())),)],
        [{"scale": torch.randn(3), "shift": 2}, {"shift": 2, "scale": torch.randn(3)}],
        dynamic_shapes={"pair": {"a": rows, "b": [rows]}, "scale": None, "shift": None},
        browser=browser,
    )
    assert report.passed, report
    assert [outputs[0].shape[0] for outputs in report.cases[0].runs] == [4, 5, 1, 11, 21]
    assert [output.dtype for output in report.cases[0].runs[0]] == ["float32", "float32", "int64", "bool"]


def test_state_and_overwritten_inputs_carry_over(browser):
    class Accumulate(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.ones(4))
            self.linear = nn.Linear(4, 4)

        def forward(self, x):
            return self.total.add_(self.linear(x.mul_(2)))

    model, inputs = Accumulate(), [(torch.randn(4),), (torch.randn(4),)]
    before = copy.deepcopy(inputs)
    report = webpte.verify(model, inputs, browser=browser)
    assert report.passed, report
    torch.testing.assert_close((inputs, model.total), (before, torch.ones(4)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (lambda y: (y, y.T.view(-1).cumsum(0)))(x.T.exp()),
        lambda x: torch.fft.fft(x) * x.softmax(0),
        lambda x: (x.view(torch.int32), x.softmax(0)),
        lambda x: [(x + 1).int(), x @ x.T + x[:, :3]][1],
    ],
    ids=["strides", "complex", "bits", "ops that the file drops"],
)
def test_right_layers_are_checked_and_pass(browser, function):
    report = webpte.verify(as_module(function), (torch.randn(3, 4),), browser=browser)
    assert report.passed and report.cases[0].layers and not report.cases[0].notes, report


def test_joined_linears_whose_biases_are_ops_of_their_own_pass(browser):
    weights = [torch.randn(8, 8), torch.randn(8), torch.randn(8, 8), torch.randn(8)]
    module = as_module(lambda x, a, b, c, d: (lambda y: (y @ a.T + b) @ (y @ c.T + d).mT)(x.sin()), weights)
    report = webpte.verify(module, (torch.randn(1, 4, 8),), browser=browser)
    assert report.passed and len(report.cases[0].layers) >= 3, report


def test_python_state_that_the_export_froze_is_not_blamed_on_the_browser(browser):
    class Counting(nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            return x * self.calls

    report = webpte.verify(Counting(), [(torch.randn(4),), (torch.randn(4),)], browser=browser)
    assert not report.passed
    assert report.cases[0].divergence is None
    assert "the browser is not the cause" in str(report)


def test_explicit_limits_replace_the_verdict(browser, sabotage):
    module, x = as_module(lambda x: x.exp()), torch.randn(100)
    assert "tighter than this precision" in str(webpte.verify(module, x, atol=1e-12, browser=browser))
    sabotage.rewrite_stores(SLIGHTLY_WRONG)
    assert webpte.verify(module, x, rtol=2e-3, browser=browser).passed


def test_a_file_is_verified_against_saved_goldens(browser):
    x = np.linspace(-1, 1, 9)
    program = webpte.export(as_module(lambda x: x.exp()), (torch.zeros(9),))
    assert webpte.verify(program, [(x,), (-x,)], expected=[(np.exp(x),), (np.exp(-x),)], browser=browser).passed
    assert not webpte.verify(program, (x,), expected=[np.exp(x) * 1.001], browser=browser).passed
    with pytest.raises(webpte.Error, match="without its expected outputs"):
        webpte.verify(program, (x,), browser=browser)


def test_a_fault_is_found_in_and_before_layers_that_compute_one_row(browser, sabotage, tmp_path):
    from webpte.verification.module import ModuleSubject

    class Pooled(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.down, self.head = nn.Linear(16, 24), nn.Linear(24, 16), nn.Linear(16, 8)

        def forward(self, x):
            return self.head(self.down(self.up(x.cumsum(1)).tanh())[:, -1].sigmoid())

    subject = ModuleSubject(Pooled(), (torch.randn(1, 99, 16) / 8,), None, tmp_path)
    assert subject.check(browser, None, None).problems == []
    plant(sabotage, subject, "tanh", SLIGHTLY_WRONG)
    assert subject.check(browser, None, None).divergence.layer.operation.module == "up"
    sabotage.repair()
    plant(sabotage, subject, "cumsum", "x += 1.0;", -1)
    assert subject.check(browser, None, None).divergence.layer.operation.op == "cumsum"
