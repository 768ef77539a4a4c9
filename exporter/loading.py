"""What the command line can name as a model: a .pt2 file, file.py:factory, a checkpoint's folder or a Hub name."""

import runpy
import sys
from pathlib import Path
from typing import Any

from webpte.errors import Error
from webpte.exporter.extras import require_executorch, require_transformers
from webpte.exporter.sources import Source


def is_pretrained(name: str) -> bool:
    return not (name.endswith((".pt2", ".py")) or ".py:" in name)


def load_source(name: str, context: int | None = None, *, trust: bool = False) -> Source:
    """A language model is given as one step: `forward(tokens, position)`."""
    # torch.export.load unpickles parts of the file and evaluates others, and no setting stops all of that.
    if name.endswith(".pt2") and not trust:
        raise Error(f"Reading {_existing(name)} runs any code that it holds. If you trust its source, add --trust.")
    require_executorch()
    from webpte.exporter.trace import explained

    if context is not None and not is_pretrained(name):
        raise Error("Only a transformers model has a context to set.")
    with explained(f"Cannot load {name}"):
        if is_pretrained(name):
            return _pretrained(name, context)
        return _saved(name) if name.endswith(".pt2") else _made(name)


def _existing(path: str) -> Path:
    if not Path(path).is_file():
        raise Error(f"There is no file {path}.", "io")
    return Path(path)


def _pretrained(name: str, context: int | None) -> Source:
    require_transformers()
    from webpte.exporter.pretrained import Pretrained

    pretrained = Pretrained(name, context)
    methods = pretrained.methods(pretrained.load())
    # A decoder's step means nothing before its encoder has run.
    return methods.get("encode", methods["forward"])


def _made(name: str) -> Source:
    path, _, function = name.rpartition(":")
    if not path.endswith(".py"):
        raise Error(f"Name the function that makes the model, as in {name}:make.")
    file = _existing(path)
    sys.path.insert(0, str(file.resolve().parent))  # as `python file.py` has it
    factory = runpy.run_path(str(file)).get(function)
    if not callable(factory):
        raise Error(f"{path} has no function {function!r}.")
    made = factory()
    if not isinstance(made, tuple) or not 2 <= len(made) <= 4:
        raise Error(f"{name} must return (model, args), and may add kwargs and dynamic_shapes.")
    return Source(*made)


def _saved(path: str) -> Source:
    import torch
    from torch.utils._pytree import tree_leaves

    program = torch.export.load(_existing(path))
    if program.example_inputs is None:
        raise Error(f"{path} was saved without its example inputs.", "bad-file")
    args, kwargs = program.example_inputs
    module = program.module()
    del module.train, module.eval  # these only raise: the mode is part of the graph

    def declare(size: Any) -> Any:
        if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
            return None
        bounds = program.range_constraints[size.node.expr]
        return torch.export.Dim.DYNAMIC(int(bounds.lower), int(bounds.upper) if bounds.upper.is_Integer else None)

    shapes = torch.export.ShapesCollection()
    inputs = tree_leaves((args, kwargs))
    for value, node in zip(inputs, program.graph.find_nodes(op="placeholder")[-len(inputs) :], strict=False):
        if isinstance(value, torch.Tensor):
            shapes[value] = tuple(map(declare, node.meta["val"].shape))
    return Source(module, args, kwargs, shapes.dynamic_shapes(module, args, kwargs))
