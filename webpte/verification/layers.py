"""Judges each stored result of one run on the very inputs that the GPU had, which tells made from inherited error."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.fx import Node

from webpte.check import allowance, check_outputs
from webpte.compare import Tolerance, compare
from webpte.exporter.cases import Run
from webpte.exporter.golden import dtype_name, measure_noise
from webpte.report.results import Divergence, Layer, Operation
from webpte.tensors import to_numpy
from webpte.verification.graph import Graph, Values, as_result, is_move, op_name, operation, upstream
from webpte.verification.matching import CLOSE, PRODUCTS, distance, match


class Layers:
    def __init__(self, graph: Graph, run: Run, trace: dict[str, Any], *, reordered: bool) -> None:
        self._graph, self._run, self._start = graph, run, graph.bind(run.inputs)
        self._golden = graph.evaluate(self._start, {}, wide=True)
        self._dispatches, self._parts = match(graph, trace, self._golden, reordered=reordered)
        self.stored: Values = {
            node: as_result(dispatch["tensor"], node).reshape(self._golden[node].shape)
            for node, dispatch in self._dispatches.items()
        }
        self._complete(self._golden)
        while True:
            self._local = graph.evaluate(self._start, self.stored, wide=True)
            self._complete(self._local)
            if not (mistaken := self._mistaken()):
                break
            self.stored = {node: tensor for node, tensor in self.stored.items() if node not in mistaken}
        self.native = graph.evaluate(self._start, self.stored, wide=False)
        self.layers = {node: self._judge(node) for node in self.stored}

    def export_differs(self) -> bool:
        """Whether the exported graph, with no browser involved, disagrees with the module."""
        return self._spoils_outputs(self._golden)

    def first_divergence(self, wanted: Callable[[Node], bool] | None) -> tuple[Node, Divergence] | None:
        for node, layer in self.layers.items():
            is_lost = not self.stored[node].isfinite().all()
            if not (layer.problem or is_lost) or (wanted and not wanted(node)):
                continue
            ops, sources = upstream(node, self.stored)
            overflows = [op for op in ops if self._overflows(op)]
            # A mask often overflows to -inf, and does no harm.
            if culprit := next(filter(self._overflow_matters, overflows), None):
                layer = self._overflow_layer(layer, node, culprit)
            elif overflows or not layer.problem:
                continue
            tensors = [
                *self._describe(sources),
                f"result {_summary(self.stored[node])}",
                f"should be {_summary(self._local[node])}",
            ]
            parts = [(self._parts[op]["kernel"], operation(op).op) for op in ops if op in self._parts]
            notes = [f"an earlier {kernel} kernel does part of {op}, and may be the cause" for kernel, op in parts]
            return node, Divergence(layer, _operations(ops), tensors, notes)
        return None

    def is_biased(self, node: Node) -> bool:
        """Whether much of a result is wrong. A few elements may be, where rounding tips a comparison."""
        if not (self.layers[node].problem and self.stored[node].is_floating_point()):
            return False
        right, limits = self._local[node], self._tolerance(node)
        errors = (self.stored[node] - right).abs()
        return bool(
            (errors > (limits.l2 or 0) * right.nan_to_num(0, 0, 0).square().mean().sqrt()).double().mean() > 0.1
        )

    def _complete(self, values: Values) -> None:
        """Of a result that is computed only where it is read, takes the rest from `values`."""
        for node, tensor in self.stored.items():
            if (computed := self._dispatches[node].get("computed")) is not None:
                mask = torch.from_numpy(computed).reshape(tensor.shape)
                self.stored[node] = tensor.where(mask, values[node].to(tensor.dtype))

    def _mistaken(self) -> set[Node]:
        """Nodes whose supposed values are far off, though what is computed from them is right without them."""
        total = {node: _distance(tensor, self._golden[node]) for node, tensor in self.stored.items()}
        readers = [
            node for node, tensor in self.stored.items() if _distance(tensor, self._local[node]) > 4 * total[node]
        ]
        sources = {source for node in readers for source in upstream(node, self.stored)[1]}
        return {source for source in sources if total.get(source, 0) > CLOSE}

    def _tolerance(self, node: Node) -> Tolerance:
        noise = measure_noise([self.native[node]], self._local[node], self._graph.dtype)
        return allowance(to_numpy(self._local[node]), noise, np.inf) if noise else Tolerance()

    def _judge(self, node: Node) -> Layer:
        actual, right, dispatch = self.stored[node], self._local[node], self._dispatches[node]
        problem = compare(to_numpy(actual), to_numpy(right), dtype_name(actual.dtype), self._tolerance(node)).problem
        errors = _distance(actual, right), _distance(right, self._golden[node]), _distance(self.native[node], right)
        main = _main_op(upstream(node, self.stored)[0], dispatch["ops"])
        return Layer(operation(main), dispatch["kernel"], tuple(actual.shape), *errors, problem)

    def _describe(self, sources: Sequence[Node]) -> list[str]:
        values = self.native | self.stored
        kinds = {source: "weight" if source in self._graph.weights else "input" for source in sources}
        tensors = sorted((source for source in sources if torch.is_tensor(values[source])), key=kinds.__getitem__)
        return [f"{kinds[source]} {_summary(values[source])}" for source in tensors]

    def _unrounded(self, op: Node) -> Any:
        return self._local[op.all_input_nodes[0] if op_name(op) == "_to_copy" else op]

    def _overflows(self, op: Node) -> bool:
        if not (torch.is_tensor(self.native[op]) and self.native[op].is_floating_point()):
            return False
        exact = self._unrounded(op)
        return bool((exact.to(self.native[op].dtype).isinf() & exact.isfinite()).any())

    def _overflow_matters(self, op: Node) -> bool:
        rounded = self._unrounded(op).to(self.native[op].dtype)
        return self._spoils_outputs(self._graph.evaluate(self._start, {op: rounded}, wide=True))

    def _overflow_layer(self, layer: Layer, node: Node, culprit: Node) -> Layer:
        dtype, peak = self.native[culprit].dtype, float(self._unrounded(culprit).nan_to_num(0, 0, 0).abs().max())
        problem = (
            f"overflows {dtype_name(dtype)}: its values reach {peak:.3g}, and the largest is "
            f"{torch.finfo(dtype).max:.5g}. Scale them down, or use a wider precision."
        )
        self.layers[node] = replace(layer, operation=operation(culprit), problem=problem)
        return self.layers[node]

    def _spoils_outputs(self, values: Values) -> bool:
        outputs = [
            to_numpy(value.to(getattr(torch, dtype))) if dtype else value
            for value, dtype in zip(self._graph.outputs(values), self._run.dtypes, strict=False)
        ]
        return any(output.problem for output in check_outputs(outputs, self._run, None))


def _distance(actual: torch.Tensor, golden: torch.Tensor) -> float:
    return distance(to_numpy(actual), to_numpy(golden))


def _main_op(ops: Sequence[Node], computed: Sequence[str]) -> Node:
    """The op that the kernel is for, rather than one that rides in its loads or its store."""
    working = [op for op in ops if not is_move(op)] or ops
    heavy = [op for op in working if torch.Tag.pointwise not in getattr(op.target, "tags", ())]
    products = [op for op in heavy if op_name(op) in (*PRODUCTS, "convolution")]
    return (products or [op for op in heavy if op_name(op) in computed] or working)[-1]


def _operations(ops: Sequence[Node]) -> list[Operation]:
    """Without those that the exporter added, such as the unpacking of weights."""
    return list(dict.fromkeys(operation(op) for op in ops if not is_move(op) and "torch_fn" in op.meta))


def _summary(tensor: torch.Tensor) -> str:
    finite = tensor[tensor.isfinite()].double()
    counts = {"NaN": int(tensor.isnan().sum()), "infinite": int(tensor.isinf().sum())}
    facts = [f"from {finite.min():.6g} to {finite.max():.6g}"] if finite.numel() else []
    facts += [f"{count} {kind}" for kind, count in counts.items() if count]
    return f"{dtype_name(tensor.dtype)}{list(tensor.shape)}, {', '.join(facts) or 'empty'}"
