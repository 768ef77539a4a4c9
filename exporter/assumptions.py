"""What a trace assumes of its dynamic sizes. A file checks only their ranges, so it must hold throughout those."""

import itertools
import math
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram

from webpte.errors import Error
from webpte.exporter.sizes import varies

_MOST_TRIALS = 1 << 20
_SYMBOLIC_FILES = ("symbolic_shapes.py", "sym_node.py", "recording.py", torch.__file__)
TORCH_FOLDER = str(Path(torch.__file__).parent) + os.sep


def dynamic_sizes(program: ExportedProgram) -> dict[str, Any]:
    """The symbolic sizes of the inputs, each under a name that a message can use."""
    return {
        f"dimension {dim} of {node.name}": size
        for node in program.graph.find_nodes(op="placeholder")
        for dim, size in enumerate(getattr(node.meta.get("val"), "shape", ()))
        if varies(size)
    }


def is_bounded(size: Any) -> bool:
    return bool(size.node.shape_env.bound_sympy(size.node.expr).upper.is_Integer)


def refuse_unbounded(program: ExportedProgram) -> None:
    """ExecuTorch would quietly take the example's size as the maximum."""
    for name, size in dynamic_sizes(program).items():
        if not is_bounded(size):
            raise Error(
                f"D{name[1:]} is dynamic and has no maximum, which a .pte file needs: "
                'declare it as torch.export.Dim("name", max=...).',
                "export",
            )


def settle_assumptions(program: ExportedProgram) -> None:
    """Tries each assumption at each size. PyTorch cannot prove many that hold, such as a strided convolution's."""
    sizes = dynamic_sizes(program)
    if not sizes:
        return
    env = next(iter(sizes.values())).node.shape_env
    declared = set().union(*(size.node.expr.free_symbols for size in sizes.values()))
    for assumption in dict.fromkeys(map(env.replace, _assumptions(env))):
        symbols = [*assumption.free_symbols]
        if not symbols or not declared.issuperset(symbols):
            continue
        holds = _compiled(assumption, symbols)
        ranges = [range(int(env.var_to_range[each].lower), int(env.var_to_range[each].upper) + 1) for each in symbols]
        if values := next((values for values in _trials(ranges) if not holds(*values)), None):
            found = {name: size.node.expr.subs(zip(symbols, values, strict=True)) for name, size in sizes.items()}
            where = " and ".join(f"{name} is {size}" for name, size in found.items() if size.is_number)
            raise Error(
                f"The model was traced assuming {assumption}, which is false where {where}. "
                'Declare a narrower range, or a multiple such as 8 * torch.export.Dim("name", max=...).',
                "export",
            )
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
        condition = getattr(node.args[0], "meta", {}).get("val")
        if isinstance(condition, torch.SymBool) and declared.issuperset(condition.node.expr.free_symbols):
            program.graph.erase_node(node)
    program.graph_module.recompile()


def _assumptions(env: Any) -> Iterator[Any]:
    """Less PyTorch's own that two sizes differ: it asks that to learn whether a slice is contiguous, or broadcasts."""
    places = [(guard.expr, [guard.sloc.framework_loc]) for guard in env.guards]
    places += [(each.expr, each.stack.summary()) for each in itertools.chain(*env.deferred_runtime_asserts.values())]
    for assumption, frames in places:
        files = [getattr(frame, "filename", "") for frame in frames]
        asker = next((file for file in reversed(files) if not file.endswith(_SYMBOLIC_FILES)), "")
        if getattr(assumption, "rel_op", None) != "!=" or not asker.startswith(TORCH_FOLDER):
            yield assumption


def _compiled(assumption: Any, symbols: list[Any]) -> Any:
    from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
    from torch.utils._sympy.printers import PythonPrinter

    source = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(assumption)}"
    return eval(source, dict(SYMPY_INTERP))  # as PyTorch runs its guards; sympy would take minutes


def _trials(ranges: list[range]) -> Iterator[tuple[int, ...]]:
    """Every combination or, of too many, the corners and a sample."""
    if math.prod(map(len, ranges)) <= _MOST_TRIALS:
        return itertools.product(*ranges)
    generator = random.Random(0)
    sample = zip(*(generator.choices(each, k=_MOST_TRIALS // 8) for each in ranges), strict=True)
    return itertools.chain(itertools.product(*((each[0], each[-1]) for each in ranges)), sample)


@contextmanager
def staying_dynamic(program: ExportedProgram) -> Iterator[None]:
    """A pass of ExecuTorch's may build the example's size into the graph, and say nothing."""
    # It fixes the length of a `map` too, but only once the graph is final, to have a bound for it.
    maps = program.graph.find_nodes(op="call_function", target=torch.ops.higher_order.map_impl)
    lengths = [node.args[1][0].meta["val"].shape[0] for node in maps]
    mapped = {length.node.expr for length in lengths if varies(length)}
    sizes = {name: size for name, size in dynamic_sizes(program).items() if size.node.expr not in mapped}
    yield
    for name, size in sizes.items():
        if size.node.expr.is_number:
            raise Error(f"ExecuTorch fixed {name} at {size.node.expr}, though it was declared dynamic.", "export")
