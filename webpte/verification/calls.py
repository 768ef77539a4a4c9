"""The calls that a module is verified on: the user's, and for dynamic shapes the least, a middle and the most."""

import inspect
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils._pytree import tree_flatten, tree_leaves, tree_structure

from webpte.errors import Error
from webpte.exporter.golden import Call, as_call
from webpte.tensors import in_order
from webpte.verification.subject import input_sets


def given_calls(inputs: Any, kwargs: Any) -> list[Call]:
    sets = input_sets(inputs)
    extras = list(kwargs) if isinstance(kwargs, list | tuple) else [kwargs or {}] * len(sets)
    if len(extras) != len(sets):
        raise Error(f"There are {len(sets)} sets of inputs, and {len(extras)} of keyword arguments.")
    calls: list[Call] = []
    for values, extra in zip(sets, extras, strict=True):
        args, named = as_call(values)
        call = Call(args, {**named, **extra})
        calls.append(_ordered_like(call, calls[0]) if calls else call)
        if tree_structure(calls[-1]) != tree_structure(calls[0]):
            raise Error(f"Input set {len(calls) - 1} has other arguments than the first, which the export follows.")
    return calls


def calls_like(module: Any, args: Any, kwargs: Any, array_sets: Sequence[Mapping[str, Any]]) -> list[Call]:
    """The example's calls, and then one for each set of arrays, which replace its tensors by name or in order."""
    calls = given_calls(args, kwargs)
    leaves, structure = tree_flatten(calls[0])
    places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
    parameters = chain(inspect.signature(module.forward).parameters, repeat(None))
    arguments = [*zip(parameters, calls[0].args, strict=False), *calls[0].kwargs.items()]
    names = [
        name if leaf is value else None
        for name, value in arguments
        for leaf in tree_leaves(value)
        if torch.is_tensor(leaf)
    ]
    for arrays in array_sets:
        if len(arrays) != len(places):
            raise Error(f"The model takes {len(places)} tensors, and a set of inputs has {len(arrays)}.")
        for place, array in zip(places, in_order(arrays, names), strict=True):
            if array.dtype.kind not in ("biuf" if leaves[place].is_floating_point() else "biu"):
                raise Error(f"Input {place} must hold {leaves[place].dtype}, not {array.dtype}.")
            leaves[place] = torch.tensor(array.astype(array.dtype.newbyteorder("="))).to(leaves[place].dtype)
        calls.append(structure.unflatten(leaves))
    return calls


def _ordered_like(value: Any, example: Any) -> Any:
    """A program takes its inputs flattened, so the keys of every dict must come in the example's order."""
    if isinstance(value, dict) and isinstance(example, dict) and value.keys() == example.keys():
        return type(value)({key: _ordered_like(value[key], example[key]) for key in example})
    if isinstance(value, tuple | list) and type(value) is type(example) and len(value) == len(example):
        return getattr(value, "_make", type(value))(map(_ordered_like, value, example))
    return value


def boundary_calls(program: ExportedProgram, calls: list[Call]) -> list[Call]:
    """The first call, cropped or tiled to other sizes. Tiling keeps values such as token ids valid."""
    leaves, structure = tree_flatten(calls[0])
    specs = program.graph_signature.input_specs
    placeholders = zip(program.graph.find_nodes(op="placeholder"), specs, strict=True)
    examples = [node.meta.get("val") for node, spec in placeholders if spec.kind.name == "USER_INPUT"]
    sizes = [size.node for example in examples for size in getattr(example, "shape", ()) if _is_symbolic(size)]
    bounds = {symbol: size.shape_env.bound_sympy(symbol) for size in sizes for symbol in size.expr.free_symbols}
    # While tracing, every size counts as at least 2. The declared ranges go lower.
    bounds |= {symbol: declared for symbol, declared in program.range_constraints.items() if symbol in bounds}

    found: dict[Any, Call | None] = {_shapes(call): None for call in calls}
    for share in (0.0, 0.5, 1.0) if bounds else ():
        least = {symbol: max(1, int(bound.lower)) for symbol, bound in bounds.items()}
        chosen = {symbol: low + int(share * (int(bounds[symbol].upper) - low)) for symbol, low in least.items()}
        call = structure.unflatten([_resized(*pair, chosen) for pair in zip(leaves, examples, strict=True)])
        found.setdefault(_shapes(call), call)
    return [call for call in found.values() if call is not None]


def _is_symbolic(size: Any) -> bool:
    return isinstance(size, torch.SymInt)


def _shapes(call: Call) -> tuple[Any, ...]:
    return tuple(getattr(value, "shape", None) for value in tree_leaves(call))


def _resized(value: Any, example: Any, chosen: dict[Any, int]) -> Any:
    for dim, size in enumerate(getattr(example, "shape", ())):
        if _is_symbolic(size):
            positions = torch.arange(int(size.node.expr.subs(chosen)), device=value.device)
            value = value.index_select(dim, positions % value.shape[dim])
    return value
