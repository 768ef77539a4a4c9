"""Files of the XNNPACK delegate. A case holds many nodes, since each export takes seconds."""

from functools import partial

import pytest
from exports import export, export_test
from quantizers import dynamic_int4, dynamic_int8, static_int8
from references import stock_runs
from table import F, nn, randn, torch

import webpte
from webpte.compare import Tolerance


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


IMAGE = (2, 4, 7, 5)
per_tensor_int8 = partial(static_int8, is_per_channel=False)

test_floats = export_test(
    "stock-xnnpack",
    export("elementwise", lambda: elementwise, randn(3, 2, 5, scale=2), (2, 1)),
    export("shapes", lambda: shapes, (2, 3, 4, 5)),
    export("images", images, IMAGE),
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


test_with_vulkan = pytest.mark.slow(
    export_test("stock-xnnpack-vulkan", export("encoder", encoder, (2, 5, 32), ops=("Xnnpack", "VulkanBackend")))
)
