"""A hash of values and of the source text of the code that they reach.

It calls nothing and imports nothing, and is the same under any version of Python or of a library:
code of the project's own counts by its text, and a library's by its name.
"""

import ast
import dataclasses
import functools
import hashlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from webpte.errors import Error
from webpte.tensors import to_numpy


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(_describe(value, ())).encode()).hexdigest()


def _describe(value: Any, enclosing: tuple[int, ...]) -> Any:
    if id(value) in enclosing:
        return "recursion"

    def each(*parts: Any) -> list[Any]:
        return [_describe(part, (*enclosing, id(value))) for part in parts]

    if isinstance(value, np.ndarray | np.generic) or (hasattr(type(value), "detach") and hasattr(value, "shape")):
        return [str(value.dtype), list(value.shape), hashlib.sha256(to_numpy(value).tobytes()).hexdigest()]
    if value is None or value is ... or isinstance(value, int | float | complex | str | bytes | slice | range):
        return repr(value)
    if isinstance(value, tuple | list):
        return [type(value).__name__, *each(*value)]
    if isinstance(value, set | frozenset):
        return ["set", *sorted(each(*value), key=json.dumps)]
    if isinstance(value, Mapping):
        return ["mapping", *each(*value.items())]
    if isinstance(value, functools.partial):
        return each(value.func, value.args, value.keywords)
    if isinstance(value, ModuleType):
        file = _own_file(value.__name__)
        return _source(file) if file else value.__name__
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # Fields at their defaults are left out, so that a new field leaves the old hashes as they are.
        fields = [(field, getattr(value, field.name)) for field in dataclasses.fields(value) if field.compare]
        return each(type(value), {field.name: item for field, item in fields if item is not field.default})
    if isinstance(value, type) and _own_file(value.__module__):
        return each(value.__name__, value.__bases__, _members(value))
    # Whether a library's function is a wrapper changes between versions.
    is_wrapper = "__wrapped__" in getattr(value, "__dict__", ()) and _own_file(getattr(value, "__module__", ""))
    if isinstance(value, staticmethod | classmethod | property) or is_wrapper:
        return each(value.fget if isinstance(value, property) else value.__wrapped__)
    if isinstance(value, FunctionType) and (file := _own_file(value.__module__)):
        text, names = _definitions(file)[value.__code__.co_firstlineno]
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        scope = value.__globals__ | {name: cell.cell_contents for name, cell in cells}
        return each(text, value.__defaults__, value.__kwdefaults__, {n: scope[n] for n in names if n in scope})
    if type(value).__module__.startswith(("torch", "numpy")) and not callable(value):
        return str(value)  # dtypes, layouts, memory formats
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    raise Error(f"A case cannot be keyed by a {type(value).__name__}: create it inside the function that builds it.")


def _members(cls: type) -> dict[str, Any]:
    """What the class's body defines, without what Python and dataclasses add to it."""
    fields = getattr(cls, "__dataclass_fields__", ())

    def is_written(name: str, member: Any) -> bool:
        if isinstance(member, FunctionType):
            return member.__code__.co_filename == _own_file(cls.__module__)
        return not name.startswith("_") and name not in fields

    return {name: member for name, member in vars(cls).items() if is_written(name, member)}


def _own_file(module: str) -> str | None:
    """The file of a module, unless it belongs to Python, to a library or to webpte."""
    package = module.partition(".")[0]
    file: str | None = getattr(sys.modules.get(module), "__file__", None)
    if not file or package == "webpte" or package in sys.stdlib_module_names:
        return None
    return None if {"site-packages", "dist-packages"} & set(Path(file).parts) else file


@functools.cache
def _source(file: str) -> str:
    return Path(file).read_text(encoding="utf-8")


@functools.cache
def _definitions(file: str) -> dict[int, tuple[str, list[str]]]:
    """For each line on which functions start: their text, and the names that they take from outside."""
    lines = _source(file).split("\n")
    definitions: dict[int, tuple[str, list[str]]] = {}
    for node in ast.walk(ast.parse(_source(file))):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            local = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
            text, earlier = definitions.get(first, ("", []))
            text += "\n".join(lines[first - 1 : node.end_lineno])
            definitions[first] = (text, sorted(names - local | set(earlier)))
    return definitions
