"""ExecuTorch's usual ways of quantizing. Each takes a model and its inputs, and returns the model to export."""

from table import Lazy, nn, torch

pt2e = Lazy("torchao.quantization.pt2e.quantize_pt2e")
torchao = Lazy("torchao.quantization")
xnnpack = Lazy("executorch.backends.xnnpack.quantizer.xnnpack_quantizer")


def static_int8(model, inputs, dynamic_shapes=None, *, is_per_channel=True, **options):
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=is_per_channel, **options)
    graph = torch.export.export(model, inputs, dynamic_shapes=dynamic_shapes).module(check_guards=False)
    observed = pt2e.prepare_pt2e(graph, xnnpack.XNNPACKQuantizer().set_global(config))
    observed(*inputs)
    return pt2e.convert_pt2e(observed)


def dynamic_int8(model, inputs, dynamic_shapes=None):
    return static_int8(model, inputs, dynamic_shapes, is_dynamic=True)


def weights_int4(model, *_):
    config = torchao.IntxWeightOnlyConfig(torch.int4, torchao.PerGroup(32))
    torchao.quantize_(model, config, lambda module, _: isinstance(module, nn.Linear | nn.Embedding))
    return model


def dynamic_int4(model, *_):
    torchao.quantize_(model, torchao.Int8DynamicActivationIntxWeightConfig(torch.int4, torchao.PerGroup(32)))
    return model
