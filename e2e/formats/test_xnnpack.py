"""Files of the XNNPACK delegate. A case holds many nodes, since each export takes seconds."""

import re
import struct
from collections import Counter
from functools import partial
from importlib import import_module

import pytest
from exports import export, export_test, exported, partitioners
from other_releases import FOLDER, MODELS, int8_layers
from quantizers import dynamic_int4, dynamic_int8, static_int8
from references import NARROW, answers, functional_copy, stock_runs
from table import CLOSE, F, as_module, build, case, nn, randn, torch

import webpte
from webpte.compare import Tolerance
from webpte.exporter.program import Program


def branches(*layers):
    class Branches(nn.ModuleList):
        def forward(self, x):
            return [layer(x) for layer in self]

    return Branches(layers)


def elementwise(x, y):
    size = x.abs() + 0.5
    plain = [x.ceil(), x.floor(), x.cos(), x.sin(), x.exp(), -x, x.sigmoid(), x.tanh(), x**2, x.clamp(-0.5, 0.3)]
    activations = [F.gelu(x), F.hardswish(x), F.leaky_relu(x, 0.2), F.elu(x, 0.7), F.hardtanh(x)]
    pairs = [(x + y).relu(), x - y, x * y, y / size, x.maximum(y), x.minimum(y)]
    return *plain, *activations, *pairs, size.log(), size.sqrt(), size.rsqrt(), x.softmax(-1)


def shapes(x):
    y = x.relu()
    joined = [torch.cat([x, y, -x, x.abs(), x.exp()][:count], count % 4) for count in range(2, 6)]
    moved = [y.permute(3, 1, 0, 2), y[:, 1:, :, -3:-1], F.pad(y, (1, 2, 0, 3), value=0.5), y.reshape(6, -1).exp()]
    return *joined, *moved, torch.bmm(y[0], x[1].transpose(1, 2)), x.mean((2, 3), keepdim=True)


def images():
    return branches(
        nn.Sequential(nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2), nn.BatchNorm2d(6), nn.ReLU6()),
        nn.Conv2d(4, 8, 3, padding=1, groups=4, bias=False),
        nn.ConvTranspose2d(4, 6, (3, 2), 2, (1, 0), groups=2),
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d(2, 2, ceil_mode=True),
        nn.AvgPool2d((2, 3), count_include_pad=False),
        nn.PReLU(4),
        nn.Upsample((9, 11), mode="bilinear"),
        nn.Upsample((4, 13), mode="bilinear", align_corners=True),
    )


def classifier():
    features = [nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1, groups=8)]
    return nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 100))


def encoder():
    return nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)


def convolutions():
    return branches(nn.Conv2d(4, 6, 3, 2, 1), nn.Conv2d(4, 4, 3, groups=4), nn.ConvTranspose2d(4, 3, 2, 2))


def channels_last():
    return torch.randn(2, 4, 7, 5).contiguous(memory_format=torch.channels_last)


BOTH_WAYS = ("portable", "stock-xnnpack")
IMAGE = (2, 4, 7, 5)
per_tensor_int8 = partial(static_int8, is_per_channel=False)

NODES = [
    export("elementwise", lambda: elementwise, randn(3, 2, 5, scale=2), (2, 1)),
    export("shapes", lambda: shapes, (2, 3, 4, 5)),
    export("images", images, IMAGE),
]
NODE_KINDS = 50  # in the schema of ExecuTorch 1.7


def wholly_delegated():
    """The usual partitioner never asks for the nodes that copy, or that find an argmax."""
    from executorch.exir.backend.canonical_partitioners.all_node_partitioner import AllNodePartitioner

    from webpte.exporter.lowerings import stock

    torch.manual_seed(0)
    model = as_module(lambda x, y: (*x.max(2, keepdim=True), *x.max(3, keepdim=True), y.clone()))
    source = torch.export.export(model, (torch.randn(IMAGE), torch.randn(3)))
    program = stock(functional_copy(source), AllNodePartitioner("XnnpackBackend", []))
    return {"wholly delegated": (program, *answers(source, program))}


def of_release(name, make, pte):
    from webpte.exporter.golden import golden_runs

    program, (model, inputs) = Program(pte), make()
    if make is not int8_layers:
        return {name: (program, golden_runs(model, [inputs]), CLOSE)}
    [run] = stock_runs(program, [inputs])
    step = run.expected[0].max() - run.expected[0].min()
    return {name: (program, [run], Tolerance(atol=float(step) / 255 * 1.001))}


def node_kinds(pte):
    """The numbers of the nodes in a file's blobs, read by other code than the runtime's."""

    def word(at):
        return struct.unpack_from("<i", pte, at)[0]

    def field(table, number):
        return table + struct.unpack_from("<H", pte, table - word(table) + 4 + 2 * number)[0]

    def follow(at):
        return at + word(at)

    for tag in re.finditer(b"XN01", pte):
        nodes = follow(field(follow(tag.start() - 4), 1))
        yield from (pte[field(follow(nodes + 4 + 4 * i), 0)] for i in range(word(nodes)))


def test_every_kind_of_node(check_suite):
    suites = [(wholly_delegated,), *((exported, nodes, "stock-xnnpack") for nodes in NODES)]
    for release, models in MODELS.items():
        for make in models:
            name = f"{make.__name__}-{release}"
            suites.append((of_release, name, make, (FOLDER / f"{name}.pte").read_bytes()))
    passed = [stored for suite in suites for stored in check_suite("stock-xnnpack", *suite)]
    assert {kind for stored in passed for kind in node_kinds(stored.pte.read_bytes())} == {*range(1, NODE_KINDS + 1)}


def build_narrow(dtype, quantize):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner

    from webpte.exporter.golden import golden_runs
    from webpte.exporter.lowerings import stock

    torch.manual_seed(0)
    dtype = getattr(torch, dtype)
    model = branches(nn.Sequential(nn.Linear(64, 32), nn.ReLU()), nn.Linear(64, 9, bias=False)).to(dtype)
    inputs = (torch.randn(3, 64, dtype=dtype) * 3,)
    source = torch.export.export(quantize(model) if quantize else model, inputs)
    program = stock(source, XnnpackPartitioner(enable_bf16=True))
    return program, stock_runs(program, [inputs]) if quantize else golden_runs(model, [inputs])


@pytest.mark.parametrize(
    ("dtype", "quantize"), [("bfloat16", None), ("bfloat16", dynamic_int4), ("float16", dynamic_int4)]
)
def test_narrow_floats(check_case, dtype, quantize):
    name = f"{dtype} 8da4w" if quantize else dtype
    stored = check_case(name, "stock-xnnpack", NARROW[dtype], build_narrow, dtype, quantize)
    assert b"aten::" not in stored.pte.read_bytes(), "an op was left at the top level"


test_floats = export_test(
    "stock-xnnpack",
    export("channels last", lambda: nn.Conv2d(4, 3, 2), channels_last),
    export("conv1d", lambda: nn.Conv1d(4, 6, 3, 1, 1), (2, 4, 9), dynamic=((2, 20),), more=[[(2, 4, 16)]]),
    export("float16", lambda: classifier().half(), lambda: torch.randn(IMAGE).half()),
    export("dynamic", classifier, IMAGE, dynamic=((0, 4),), more=[[(1, 4, 7, 5)], [(4, 4, 7, 5)]]),
)

test_quantized = export_test(
    "stock-xnnpack",
    export("int8 by channel", convolutions, IMAGE, quantize=static_int8),
    export("int8 by tensor", lambda: branches(nn.Linear(5, 6), nn.Conv2d(4, 6, 3)), IMAGE, quantize=per_tensor_int8),
    export("int8 dynamic", lambda: nn.Linear(33, 7), (2, 5, 33), quantize=dynamic_int8),
    export(
        "8da4w", lambda: nn.Linear(96, 7), (1, 5, 96), quantize=dynamic_int4, dynamic=((1, 9),), more=[[(1, 1, 96)]]
    ),
    export("int8 model", classifier, IMAGE, quantize=static_int8, whole=True),
)


def build_tanh_gelu():
    x = torch.linspace(-4, 4, 33)
    program = webpte.export(nn.GELU("tanh"), (x,), lowering="stock-xnnpack")
    return program, stock_runs(program, [(x,)])


def test_tanh_gelu_is_what_the_file_says(check_case):
    check_case("tanh gelu", "stock-xnnpack", Tolerance(atol=1e-5), build_tanh_gelu)


def build_lost_result():
    """With these sizes, the delegate takes the padding but not the convolution."""
    from webpte.exporter.lowerings import stock

    import_module("executorch.kernels.quantized")
    inputs, shapes = (torch.randn(1, 4, 8, 8),), [{2: 2 * torch.export.Dim("half", min=2, max=8)}]
    model = static_int8(
        nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(4, 8, 3, 2), nn.GroupNorm(2, 8)), inputs, shapes
    )
    return stock(torch.export.export(model, inputs, dynamic_shapes=shapes), *partitioners("xnnpack")), []


def test_a_blob_that_lost_its_result_is_refused(store, browser):
    with pytest.raises(webpte.Error, match=r"left a result out of a blob.*webpte\.export"):
        browser.load(store.get("lost result", build_lost_result).pte)


@pytest.mark.exports
def test_webpte_offers_no_xnnpack_lowering():
    with pytest.raises(webpte.Error, match='choose "portable" or "vulkan"'):
        webpte.export(nn.GELU("tanh"), (torch.ones(3),), lowering="xnnpack")


def kernels_of(browser, pte, shapes=None):
    with browser.load(pte) as model:
        return Counter(dispatch["kernel"] for dispatch in model.describe(shapes)["dispatches"])


def across_borders(x, filters, gain, projection):
    """The delegate takes neither the reflection nor the norm's mean, nor all of attention."""
    image = F.conv2d(F.pad(F.conv2d(x, filters), (1, 1, 1, 1), "reflect"), filters)
    tokens = image.flatten(2).transpose(1, 2)
    normed = tokens * (tokens.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt() * gain
    q, k, v = F.linear(normed, projection).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def test_borders_and_layouts_cost_no_dispatch(check_case, browser):
    weights = [randn(16, 16, 3, 3, scale=0.1), (16,), randn(48, 16, scale=0.3)]
    model = case("across borders", across_borders, (1, 16, 9, 9), weights=weights)
    files = [check_case(model.name, lowering, CLOSE, build, model, lowering).pte for lowering in BOTH_WAYS]
    plain, delegated = (kernels_of(browser, file) for file in files)
    assert files[1].read_bytes().count(b"XN01") > 3
    assert delegated == plain
    assert delegated["attention"] == 1


test_with_vulkan = pytest.mark.slow(
    export_test("stock-xnnpack-vulkan", export("encoder", encoder, (2, 5, 32), ops=("Xnnpack", "VulkanBackend")))
)
