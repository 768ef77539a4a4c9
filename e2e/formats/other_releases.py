"""Models whose XNNPACK files other releases of ExecuTorch write in ways that the installed one doesn't.

To remake a release's files in releases/, install it and run `PYTHONPATH=e2e python e2e/formats/other_releases.py`.
"""

from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from table import F, as_module, torch

FOLDER = Path(__file__).with_name("releases")


def steady(*shape):
    """Irregular values that, unlike a seed's, are the same in every release of PyTorch."""
    steps = torch.arange(torch.Size(shape).numel(), dtype=torch.float64) + sum(shape)
    return (steps * steps).sin().float().reshape(shape)


def attention():
    def attend(x, mask, weight):
        heads = F.linear(x, weight).view(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(heads[0], heads[1], heads[2], mask, scale=0.3)

    return as_module(attend, [steady(24, 6)]), (steady(2, 5, 6), steady(5, 5).masked_fill(steady(5, 5) > 0.8, -1e9))


def int8_layers():
    def layers(x, filters, bias, weight):
        return F.linear(F.conv2d(x, filters, bias).relu(), weight)

    return as_module(layers, [steady(4, 3, 2, 2), steady(4), steady(6, 4)]), (steady(1, 3, 4, 5),)


def activations():
    def apply(x):
        return F.gelu(x, approximate="tanh"), F.elu(x, 0.7)

    return as_module(apply), (steady(4, 9) * 4,)


def images():
    def apply(x, filters, depthwise):
        means = x.mean(-1, keepdim=True), x.mean((0, 2))
        uneven = F.conv2d(F.pad(x, (2, 1, 0, 3)), filters, padding=1)
        enlarged = F.interpolate(x, scale_factor=2), F.conv_transpose2d(x, depthwise, stride=2, padding=1, groups=4)
        return *means, uneven, *enlarged, *x.exp().split([1, 3], 1), x.half().float().cos()

    return as_module(apply, [steady(3, 4, 3, 2), steady(4, 1, 4, 4)]), (steady(2, 4, 3, 5),)


MODELS = {"0.4.0": [attention, int8_layers], "1.6.0": [activations], "1.7.0": [images]}


def _quantized_by_torch_ao(model, inputs):
    pt2e = import_module("torch.ao.quantization.quantize_pt2e")
    xnnpack = import_module("torch.ao.quantization.quantizer.xnnpack_quantizer")
    quantizer = xnnpack.XNNPACKQuantizer().set_global(xnnpack.get_symmetric_quantization_config(is_per_channel=True))
    observed = pt2e.prepare_pt2e(torch.export.export_for_training(model, inputs, strict=False).module(), quantizer)
    observed(*inputs)
    return pt2e.convert_pt2e(observed)


def _export(make):
    from executorch.backends.xnnpack.partition.config import ALL_PARTITIONER_CONFIGS, generic_node_configs
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    model, inputs = make()
    if make is int8_layers:
        model = _quantized_by_torch_ao(model, inputs)
    opt_in = [generic_node_configs.SDPAConfig] if make is attention else []
    partitioner = XnnpackPartitioner([*ALL_PARTITIONER_CONFIGS, *opt_in])
    program = torch.export.export(model, inputs, strict=False)
    return to_edge_transform_and_lower(program, partitioner=[partitioner]).to_executorch().buffer


if __name__ == "__main__":
    release = version("executorch").partition("+")[0]
    for make in MODELS[release]:
        (FOLDER / f"{make.__name__}-{release}.pte").write_bytes(_export(make))
