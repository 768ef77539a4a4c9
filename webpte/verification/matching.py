"""Pairs the results that the GPU stored with the nodes of the exported graph that they are the values of."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch.fx import Node

from webpte.compare import UNBOUNDED
from webpte.tensors import Array
from webpte.verification.graph import Graph, Values, is_move, op_name

Dispatch = dict[str, Any]

# The Vulkan lowering renames these as it fuses them.
_SYNONYMS = {"linear": "mm", "addmm": "mm", "conv_with_clamp": "convolution"}
# Two tensors that are this close, in relative L2 distance, are not so by chance.
CLOSE = 0.05
_SAMPLE = 1024
PRODUCTS = ("mm", "addmm", "bmm")


class Matches(NamedTuple):
    results: dict[Node, Dispatch]
    parts: dict[Node, Dispatch]  # dispatches that give only a part of the node's work, such as a norm's statistics


def match(graph: Graph, trace: dict[str, Any], golden: Values, *, reordered: bool) -> Matches:
    """Finds each dispatch's node, in the order of the dispatches.

    The n-th call of an op in the file is its n-th node, however wrong its result. If the lowering has `reordered`
    or fused the ops, or a dispatch ends in an op that can't be counted, a node with nearly the same values is the
    better guess.
    """
    nodes = _nodes_by_instruction(graph, trace["instructions"])
    by_size = defaultdict(list)
    for node in graph.nodes:
        if node.op == "call_function" and torch.is_tensor(golden[node]) and not golden[node].is_complex():
            by_size[golden[node].numel()].append(node)

    matches, parts = Matches({}, {})
    for dispatch in trace["dispatches"]:
        tensor = dispatch["tensor"]
        last = max((number for number in dispatch["instructions"] if number in nodes), default=None)
        if not tensor.size:
            continue
        products = [nodes[n] for n in dispatch["instructions"] if n in nodes and op_name(nodes[n]) in PRODUCTS]
        if products and (pieces := _split(tensor, products[0], graph, golden)):
            matches |= {node: dispatch | {"tensor": piece} for node, piece in pieces.items()}
            continue
        if "slice" in dispatch:
            dispatch = _in_whole(dispatch)
            tensor = dispatch["tensor"]
        elif dispatch["instruction"] < 0:
            parts |= {} if last is None else {nodes[last]: dispatch}
            continue
        counted = [] if last is None else [node for node in _moved(nodes[last]) if node in by_size[tensor.size]]
        counted = [node for node in counted if golden[node].shape == tensor.shape] or counted
        is_sure = counted and not reordered and dispatch["instruction"] == last
        searched = [] if is_sure else [node for node in by_size[tensor.size] if node not in matches]
        if found := _nearest(dispatch, searched, golden, CLOSE) or _nearest(dispatch, counted, golden, np.inf):
            matches[found] = dispatch
    return Matches(matches, parts)


def _nodes_by_instruction(graph: Graph, instructions: Sequence[str]) -> dict[int, Node]:
    def canonical(name: str) -> str:
        name = name.rpartition(".")[2]
        return _SYNONYMS.get(name, name)

    # The file spells out branches and loops, which are one node each, so counting stops at the first.
    is_straight = "jump" not in instructions
    names = [canonical(name) for name in (instructions if is_straight else instructions[: instructions.index("jump")])]
    nodes: dict[str, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            break
        if not is_move(node):
            nodes[canonical(op_name(node))].append(node)
    unread = {name: iter(nodes[name]) for name, count in Counter(names).items() if count == len(nodes[name])}
    return {number: next(unread[name]) for number, name in enumerate(names) if name in unread}


def _split(tensor: Array, member: Node, graph: Graph, golden: Values) -> dict[Node, Array]:
    """The runtime joins linears that read one input. This gives each one's columns, if `tensor` is such a result."""
    if tensor.size <= golden[member].numel():
        return {}

    def argument(node: Node, position: int) -> Any:
        return golden[cast(Node, node.args[position])]

    products = [node for node in graph.nodes if op_name(node) in PRODUCTS]
    group = [node for node in products if argument(node, -2).equal(argument(member, -2))]
    if sum(golden[node].shape[-1] for node in group) != tensor.shape[-1] or len(group) < 2:
        return {}
    pieces: dict[Node, Array] = {}
    rest = tensor.reshape(-1, tensor.shape[-1])
    while group:
        options = []
        for node in group:
            columns, right = rest[:, : golden[node].shape[-1]], golden[node].flatten(0, -2).numpy()
            bias = argument(node, 0).numpy() if op_name(node) == "addmm" else 0
            # The bias may be left to the kernels that read the product.
            options += [(distance(each, right), node, node, each) for each in (columns, columns + bias)]
            # Or it may be an op of its own, which the joined product has taken in.
            sums = [user for moved in _moved(node) for user in moved.users if op_name(user) == "add"]
            for total in (total for total in sums if golden[total].numel() == right.size):
                options.append((distance(columns, golden[total].reshape(right.shape).numpy()), node, total, columns))
        _, node, result, piece = min(options, key=lambda option: option[0])
        pieces[result], rest = piece, rest[:, piece.shape[-1] :]
        group.remove(node)
    return pieces


def _in_whole(dispatch: Dispatch) -> Dispatch:
    """A slice's dispatch with a tensor of the whole result's shape, and a mask of what was "computed"."""
    part, place = dispatch["tensor"], dispatch["slice"]
    region = tuple(slice(start, start + size) for start, size in zip(place["start"], part.shape, strict=True))
    whole, computed = np.zeros(place["shape"], part.dtype), np.zeros(place["shape"], bool)
    whole[region], computed[region] = part, True
    return dispatch | {"tensor": whole, "computed": computed}


def _moved(node: Node) -> Iterator[Node]:
    yield node
    for user in filter(is_move, node.users):
        yield from _moved(user)


def _nearest(dispatch: Dispatch, nodes: Sequence[Node], golden: Values, within: float) -> Node | None:
    """Of equally near nodes the first, because every reader of the others then sees a replacement of it."""
    tensor = dispatch["tensor"]
    among = np.flatnonzero(dispatch["computed"]) if "computed" in dispatch else tensor.size
    positions = np.random.default_rng(0).choice(among, size=_SAMPLE)
    sample = tensor.ravel()[positions].astype(np.float64)
    distances = [distance(sample, golden[node].take(torch.from_numpy(positions)).numpy()) for node in nodes]
    return nodes[int(np.argmin(distances))] if nodes and min(distances) <= within else None


@np.errstate(all="ignore")
def distance(actual: Array, golden: Array) -> float:
    """Relative L2 distance, in which NaN and inf must agree."""
    actual, golden = np.asarray(actual, np.float64), np.asarray(golden, np.float64)
    same = (actual == golden) | (np.isnan(actual) & np.isnan(golden))
    size = np.linalg.norm(golden[np.isfinite(golden)]) or 1.0
    return float(np.fmin(np.linalg.norm((actual - golden)[~same]) / size, UNBOUNDED))
