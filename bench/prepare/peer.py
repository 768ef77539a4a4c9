"""The peer's files: each form of a model that might be its fastest, with static shapes and nothing left for the CPU."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxscript.optimizer import optimize
from onnxscript.rewriter.ort_fusions import bias_gelu, mha, mha_scale, sdpa, sdpa_via_mha, shape_optimization
from onnxscript.rewriter.ort_fusions.skip_normalization import fuse_skip_layer_normalization
from onnxscript.rewriter.pattern import RewriteRule
from torch import Tensor, nn

from bench.prepare.modules import Hosted
from bench.prepare.workload import Workload
from webpte.tensors import Array

FOLD_LIMIT = 1 << 24
VIEWS = ("Reshape", "Squeeze", "Unsqueeze")
TANH_GELU = RewriteRule(
    lambda op, x: (x * 0.5) * (op.Tanh((x + op.Pow(x, 3.0) * 0.044715) * math.sqrt(2 / math.pi)) + 1.0),
    lambda op, x: op.Gelu(x, approximate="tanh"),
)


class AdditiveMasks(nn.Module):
    """Builds padding masks by arithmetic. transformers' own way needs int64 and bool ops, which can leave the GPU."""

    def __init__(self, model: nn.Module, workload: Workload) -> None:
        super().__init__()
        self.model = model
        self.is_mask = [spec.kind == "mask" for spec in workload.inputs]

    def forward(self, *inputs: Tensor) -> Tensor:
        pairs = zip(inputs, self.is_mask, strict=True)
        output: Tensor = self.model(*(((x.float() - 1) * 1e4)[:, None, None] if mask else x for x, mask in pairs))
        return output


def _fold(model: ir.Model) -> None:
    optimize(model, input_size_limit=FOLD_LIMIT, output_size_limit=FOLD_LIMIT)


def _drop_empty_masks(model: ir.Model) -> None:
    """A traced model adds a mask of zeros to its attention scores even when it was given none."""
    for node in model.graph:
        if node.op_type == "Add":
            scores, mask = node.inputs
            assert scores and mask
            if mask.const_value and scores.shape == node.outputs[0].shape and not mask.const_value.numpy().any():
                node.outputs[0].replace_all_uses_with(scores)


def _use_instance_norms(model: ir.Model) -> None:
    """For a group norm with one channel a group. The peer has a kernel for the one and not for the other."""
    for node in model.graph:
        shape = node.op_type == "GroupNormalization" and node.outputs[0].shape
        if shape and shape[1] == node.attributes.get_int("num_groups"):
            node.op_type = "InstanceNormalization"
            for name in set(node.attributes) - {"epsilon"}:
                del node.attributes[name]


def export_graph(model: nn.Module, inputs: tuple[Any, ...], **names: Any) -> ir.Model:
    program = torch.onnx.export(model.eval(), inputs, opset_version=21, verbose=False, **names)
    assert program
    _fold(program.model)
    _drop_empty_masks(program.model)
    _use_instance_norms(program.model)
    _fold(program.model)
    return program.model


def _attentions(model: ir.Model) -> list[ir.Node]:
    return [node for node in model.graph if node.op_type == "MultiHeadAttention"]


def _operands(value: ir.Value | None, op: str) -> tuple[ir.Value | None, Array | None]:
    """For the result of `op(x, constant)`, x and the constant. For anything else, the value itself and None."""
    node = value.producer() if value else None
    if node and node.op_type == op and node.inputs[1] and node.inputs[1].const_value:
        return node.inputs[0], node.inputs[1].const_value.numpy()
    return value, None


def _join(model: ir.Model, name: str, arrays: list[Array]) -> ir.Value:
    joined = ir.val(name, const_value=ir.tensor(np.concatenate(arrays, axis=-1)))
    model.graph.register_initializer(joined)
    return joined


def _absorb_biases(model: ir.Model, node: ir.Node) -> None:
    """Moves the projections' biases into MultiHeadAttention. onnxscript's rule for this skips masked attention."""
    sources, biases = zip(*(_operands(value, "Add") for value in node.inputs[:3]), strict=True)
    if biases[0] is None or any(bias is not None and bias.shape != biases[0].shape[-1:] for bias in biases):
        return
    joined = _join(model, f"{node.name}.bias", [np.zeros_like(biases[0]) if b is None else b for b in biases])
    node.resize_inputs(max(4, len(node.inputs)))
    for position, value in enumerate([*sources, joined]):
        node.replace_input_with(position, value)


def _restore_shape(model: ir.Model, node: ir.Node) -> None:
    """onnxscript's rule swallows the reshape after an attention, even one that also merges the batch axis."""
    result = node.outputs[0]
    if result.shape and len(result.shape) != 3:
        shape = _join(model, f"{node.name}.shape", [np.array(result.shape.numpy())])
        reshape = ir.Node("", "Reshape", [None, shape])
        result.replace_all_uses_with(reshape.outputs[0])
        reshape.replace_input_with(0, result)
        result.shape = None
        model.graph.insert_after(node, reshape)


def fuse(model: ir.Model) -> int:
    """Brings in MultiHeadAttention, SkipLayerNormalization and the GELUs. Returns how many."""
    shape_optimization.rules.apply_to_model(model)
    _fold(model)
    count: int = fuse_skip_layer_normalization(model) + sdpa.fuse_sdpa(model, apply_shape_inference=True)
    for rewrite in (mha.fuse_mha1, mha.fuse_mha2, mha_scale.fuse_mha_scale):
        rewrite(model)
    for node in _attentions(model):
        _absorb_biases(model, node)
        _restore_shape(model, node)
    count += TANH_GELU.apply_to_model(model, commute=True) + bias_gelu.fuse_bias_gelu(model)
    sdpa_via_mha.replace_sdpa_by_mha(model)
    _fold(model)
    return count


def _pack_projections(model: ir.Model) -> int:
    """Turns three MatMuls and a MultiHeadAttention into one Attention, a single product. Returns how many."""
    count = 0
    for node in _attentions(model):
        *projections, bias, _, mask = [*node.inputs, None, None, None][:6]
        sources, weights = zip(*(_operands(value, "MatMul") for value in projections), strict=True)
        if len(set(sources)) > 1 or weights[0] is None or not bias:
            continue
        packed = _join(model, f"{node.name}.weight", list(weights))
        inputs = [sources[0], packed, bias, *([None, None, mask] if mask else [])]
        attention = ir.Node("com.microsoft", "Attention", inputs, node.attributes.values())
        ir.convenience.replace_nodes_and_values(model.graph, node, [node], [attention], node.outputs, attention.outputs)
        count += 1
    _fold(model)
    return count


def end_in_a_kernel(model: ir.Model) -> None:
    """A captured graph doesn't replay a last view, and so gives a stale result. The page reads any shape of output."""
    graph = model.graph
    while (last := graph.outputs[0].producer()) and last.op_type in VIEWS and last.inputs[0]:
        graph.outputs[0] = last.inputs[0]
    # The peer would make such a view itself, around a linear layer with more than two dimensions.
    sums, bias = _operands(graph.outputs[0], "Add")
    rows, weight = _operands(sums, "MatMul")
    if bias is not None and weight is not None and sums and rows and (product := sums.producer()):
        flat = ir.Node("", "Reshape", [rows, _join(model, "rows.shape", [np.array([-1, len(weight)])])])
        graph.insert_before(product, flat)
        product.replace_input_with(0, flat.outputs[0])
        for value in (sums, graph.outputs[0]):
            value.shape = value.shape and ir.Shape([math.prod(value.shape.numpy()[:-1]), weight.shape[1]])
    _fold(model)


def graph_forms(graph: ir.Model) -> Iterator[tuple[str, ir.Model]]:
    """Changes the graph from one form to the next."""
    yield "plain", graph
    if fuse(graph):
        yield "fused", graph
    if _pack_projections(graph):
        yield "packed", graph


def export_forms(workload: Workload, model: nn.Module, inputs: list[Tensor]) -> Iterator[tuple[str, bytes]]:
    model = copy.deepcopy(model)
    if isinstance(model, Hosted):
        # The default, scaled_dot_product_attention, exports an IsNaN that the peer runs on the CPU.
        model.model.set_attn_implementation("eager")
    narrow = tuple(tensor if tensor.is_floating_point() else tensor.int() for tensor in inputs)
    plain = export_graph(AdditiveMasks(model, workload), narrow)
    end_in_a_kernel(plain)
    for form, graph in graph_forms(plain):
        proto: onnx.ModelProto = ir.to_proto(graph)
        if workload.precision == "f16":
            proto = convert_float_to_float16(proto, keep_io_types=True, max_finite_val=65504.0)
        yield form, proto.SerializeToString()
