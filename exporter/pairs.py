"""Complex arithmetic as real arithmetic on the two parts. Only the Fourier transforms go on taking complex tensors."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from webpte.errors import Error
from webpte.exporter.special import hypot


@dataclass
class Pair:
    real: Any
    imag: Any


def _is_complex(value: Any) -> bool:
    return isinstance(value, complex | Pair) or (torch.is_tensor(value) and value.is_complex())


def _split(value: Any) -> Pair:
    if isinstance(value, Pair):
        return value
    if torch.is_tensor(value):
        if value.is_complex():
            return Pair(*torch.view_as_real(value).unbind(-1))
        return Pair(value.float(), torch.zeros_like(value, dtype=torch.float32))
    return Pair(value.real, value.imag) if isinstance(value, complex) else Pair(value, 0)


def _stacked(z: Pair) -> Tensor:
    return torch.stack([z.real, z.imag], -1)


def _joined(value: Any) -> Any:
    return tree_map_only(Pair, lambda z: torch.view_as_complex(_stacked(z)), value)


def _each_part(positions: tuple[int, ...], op: Any, *args: Any, **kwargs: Any) -> Any:
    """For an op that is linear in the arguments at `positions`, taken together."""
    if isinstance(kwargs.get("alpha"), complex):
        raise Error(f"{op} with a complex alpha cannot be exported: multiply by it first.", "unsupported")
    kwargs |= {"dtype": torch.float32} if kwargs.get("dtype") or op.__name__.startswith("full.") else {}

    def part(name: str) -> Any:
        def take(value: Any) -> Any:
            return getattr(_split(value), name)

        return op(*(tree_map(take, arg) if i in positions else arg for i, arg in enumerate(args)), **kwargs)

    return tree_map(Pair, part("real"), part("imag"))


def _product(op: Any, a: Any, b: Any) -> Pair:
    if not (_is_complex(a) and _is_complex(b)):
        return _each_part((0,) if _is_complex(a) else (1,), op, a, b)  # type: ignore[no-any-return]
    a, b = _split(a), _split(b)
    return Pair(op(a.real, b.real) - op(a.imag, b.imag), op(a.real, b.imag) + op(a.imag, b.real))


def _size(z: Pair) -> Any:
    return (hypot if torch.is_tensor(z.real) else math.hypot)(z.real, z.imag)


def _quotient(a: Any, b: Any) -> Pair:
    if _is_complex(b):
        z = _split(b)
        b = _size(z)
        a = _product(operator.mul, a, Pair(z.real / b, -z.imag / b))
    a = _split(a)
    return Pair(a.real / b, a.imag / b)


def _polar(size: Tensor, angle: Tensor) -> Pair:
    return Pair(size * angle.cos(), size * angle.sin())


def _angle(z: Pair) -> Any:
    return z.imag.atan2(z.real) if torch.is_tensor(z.real) else math.atan2(z.imag, z.real)


def _log(z: Pair) -> Pair:
    return Pair((torch.log if torch.is_tensor(z.real) else math.log)(_size(z)), _angle(z))


def _exp(z: Pair) -> Pair:
    return _polar(z.real.exp(), z.imag)


def _power(base: Any, exponent: Any) -> Pair:
    z = _split(base)
    if not _is_complex(exponent):
        return _polar(_size(z) ** exponent, _angle(z) * exponent)
    return _exp(_product(operator.mul, _log(z), exponent))


def _converted(value: Any, dtype: torch.dtype | None = None, **_: Any) -> Any:
    z = _split(value)
    if dtype is torch.bool:
        return (z.real != 0) | (z.imag != 0)
    return z if dtype is None or dtype.is_complex else z.real.to(dtype)


_ON_ONE: dict[str, Callable[[Pair], Any]] = {
    "view_as_real": _stacked,
    "abs": _size,
    "angle": _angle,
    "exp": _exp,
    "log": _log,
    "sqrt": lambda z: _power(z, 0.5),
    "reciprocal": lambda z: _quotient(1.0, z),
    "isnan": lambda z: z.real.isnan() | z.imag.isnan(),
    "isinf": lambda z: z.real.isinf() | z.imag.isinf(),
    **dict.fromkeys(("_conj", "_conj_physical"), lambda z: Pair(z.real, -z.imag)),
}
_ON_ANY: dict[str, Callable[..., Any]] = {
    "view_as_complex": lambda x: Pair(*x.float().unbind(-1)),
    "complex": lambda real, imag: Pair(*torch.broadcast_tensors(real.float(), imag.float())),
    "polar": _polar,
    "_to_copy": _converted,
    "copy": lambda x, source, *_: _copied(x, source),
    "mul": partial(_product, operator.mul),
    "mm": partial(_product, torch.mm),
    "bmm": partial(_product, torch.bmm),
    "div": _quotient,
    "pow": _power,
    **dict.fromkeys(("view", "_unsafe_view"), partial(_each_part, (0,), torch.ops.aten.reshape.default)),
}
_MOVES_AND_SUMS = """
    alias cat clone cumsum diagonal embedding expand flip gather index index_select mean neg permute repeat
    scalar_tensor select slice split_with_sizes squeeze sum unfold unsqueeze
"""
_LINEAR_IN = {
    **dict.fromkeys(_MOVES_AND_SUMS.split(), (0,)),
    **dict.fromkeys(("add", "sub", "full_like", "select_scatter", "slice_scatter"), (0, 1)),
    **dict.fromkeys(("constant_pad_nd", "index_put"), (0, 2)),
    "full": (1,),
    "where": (1, 2),
}


def _copied(x: Any, source: Any) -> Any:
    if not _is_complex(x):
        return _converted(source, x.dtype).expand_as(x)
    z, like = _split(source), _split(x).real
    return Pair(z.real.expand_as(like), z.imag.expand_as(like))


def _on_pairs(op: Any) -> Callable[..., Any]:
    name = op.overloadpacket.__name__
    name = name if name == "_to_copy" else name.removesuffix("_copy")  # a view's copy has the view's values

    def call(*args: Any, **kwargs: Any) -> Any:
        if name in _ON_ONE:
            return _ON_ONE[name](_split(*args))
        if name in _ON_ANY:
            return _ON_ANY[name](*args, **kwargs)
        if name in _LINEAR_IN:
            return _each_part(_LINEAR_IN[name], op, *args, **kwargs)
        if name.startswith("_fft_"):
            return op(*_joined(args))
        if name == "sym_size":
            return _split(args[0]).real.shape[args[1]]
        cure = "Apply torch.view_as_real first, and work on the pairs of floats."
        raise Error(f"The model applies {name} to a complex tensor, which webpte cannot export. {cure}", "unsupported")

    return call


def _touches_complex(node: Node) -> bool:
    values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
    return any(map(_is_complex, tree_leaves(values)))


def uses_complex(program: ExportedProgram) -> bool:
    """A spectrogram may be complex only within `stft`."""
    nodes = [node for node in program.graph.nodes if node.op == "call_function"]
    return any(_touches_complex(node) or node.target is torch.ops.aten.stft.default for node in nodes)


def with_pairs(decomposed: ExportedProgram) -> ExportedProgram:
    """Puts Python functions in the place of the complex ops, and traces the graph again."""
    module: GraphModule = decomposed.graph_module
    for node in [*filter(_touches_complex, module.graph.nodes)]:
        if isinstance(node.target, torch._ops.OpOverload):
            node.target = _on_pairs(node.target)
        elif node.op == "output":
            for result in filter(lambda each: _is_complex(each.meta.get("val")), node.all_input_nodes):
                with module.graph.inserting_before(node):
                    whole = module.graph.call_function(_joined, (result,))
                whole.meta = dict(result.meta)
                node.replace_input_with(result, whole)
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten._neg_view.default):
        node.target = torch.ops.aten.neg.default
    module.recompile()
    retraced: ExportedProgram = decomposed.run_decompositions({})
    return retraced
