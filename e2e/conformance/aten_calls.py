"""Single calls of ATen overloads: which ones a file can hold, and how to record them while PyTorch runs."""

import functools
import re
from dataclasses import dataclass, replace
from importlib.resources import files

import yaml
from table import Lazy, torch

pytree = Lazy("torch.utils._pytree")

# A file has no such arguments: a result's tensor says all that they would.
UNWRITTEN = ("layout", "device", "pin_memory", "generator")
BAG_RESULTS = [(0,), (0, 2), (0, 3)]


def key_of(overload):
    """The overload's key in the runtime's op table."""
    name = overload._schema.name.removeprefix("aten::")
    return name if name in ("_to_copy", "index_copy") else name.removesuffix("_copy")


def _overloads(name):
    packet = getattr(torch.ops.aten, name, None)
    return [getattr(packet, overload) for overload in packet.overloads()] if packet else []


def _named(name):
    base, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, base), overload or "default")


def parameters_of(overload):
    """The arguments that a file gives before the out tensors."""
    given = [argument for argument in overload._schema.arguments if not argument.is_out]
    is_factory = any(argument.name == "layout" for argument in given)
    return [each for each in given if each.name not in UNWRITTEN and not (is_factory and each.name == "dtype")]


def _has_out(overload):
    return any(argument.is_out for argument in overload._schema.arguments)


def functional(overload):
    """The overload that an out variant stands for."""

    def signature(each):
        return [(argument.name, str(argument.type)) for argument in parameters_of(each)]

    siblings = _overloads(overload._schema.name.removeprefix("aten::"))
    plain = [each for each in siblings if not _has_out(each)]
    return next(each for each in plain if signature(each) == signature(overload))


def _entries(package, path):
    return yaml.load(files(package).joinpath(path).read_text(), yaml.CSafeLoader)


@functools.cache
def core_names():
    entries = _entries("torchgen", "packaged/ATen/native/native_functions.yaml")
    return [entry["func"].partition("(")[0] for entry in entries if "core" in entry.get("tags", ())]


@functools.cache
def portable_names():
    entries = _entries("executorch", "kernels/portable/functions.yaml")
    return [re.split(r"\(", entry.get("op") or entry["func"])[0] for entry in entries]


def overload_named(name):
    return functional(_named(name))


@functools.cache
def _listed():
    return {overload_named(name) for name in core_names() + portable_names() if "::" not in name}


@functools.cache
def _decomposed():
    return set(torch.export.default_decompositions().keys())


@functools.cache
def overloads_of(key):
    """Those in the core set or with a portable kernel, and those that an export leaves whole."""
    from torch._C import _dispatch_has_kernel

    named = _overloads(key) + (_overloads(f"{key}_copy") if key != "index" else [])
    plain = [each for each in named if _dispatch_has_kernel(each.name()) and not _has_out(each)]
    # Overloads named "dtype" run on CUDA alone or reinterpret bits, and have no fp64 answer.
    whole = [each for each in plain if each not in _decomposed() and each._overloadname != "dtype"]
    kept = [each for each in plain if each in _listed() or (each in whole and not each._can_decompose())]
    return [*kept, *(each for each in named if each in _listed() - {*kept})] or [_named(key)]


@dataclass(frozen=True)
class Call:
    overload: object
    arguments: dict  # by name, defaults included

    @property
    def tensors(self):
        return [leaf for leaf in pytree.tree_leaves(self.arguments) if torch.is_tensor(leaf)]

    def map(self, change):
        return replace(self, arguments=pytree.tree_map_only(torch.Tensor, change, self.arguments))

    def on(self, tensors):
        return self.map(lambda _: next(tensors))

    @property
    def inputs(self):
        """As a file has them: a complex number is a pair of floats."""
        return [_as_real(tensor) for tensor in self.tensors]

    def results(self, *inputs):
        """The op's own results for other inputs, and then the arguments that it has changed."""
        given = iter(inputs)
        call = self.map(lambda t: torch.view_as_complex(next(given).clone()) if t.is_complex() else next(given).clone())
        parameters = self.overload._schema.arguments
        positional = [call.arguments[each.name] for each in parameters if not each.kwarg_only]
        own = self.overload(
            *positional, **{each.name: call.arguments[each.name] for each in parameters if each.kwarg_only}
        )
        if "embedding_bag" in str(self.overload):  # what a mode doesn't need is left as it happens to be
            own = [each if i in BAG_RESULTS[self.arguments["mode"]] else None for i, each in enumerate(own)]
        changed = [call.arguments[each.name] for each in parameters if each.is_write]
        return (list(own) if isinstance(own, tuple | list) else [own]), changed

    def __call__(self, *inputs):
        own, changed = self.results(*inputs)
        return [_as_real(each) for each in own + changed if each is not None]

    def describe(self, sizes=True):
        def show(value):
            if torch.is_tensor(value):
                return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape) if sizes else [value.ndim]}"
            return f"[{', '.join(map(show, value))}]" if isinstance(value, list | tuple) else str(value)

        return f"{str(self.overload).removeprefix('aten.')}({', '.join(map(show, self.arguments.values()))})"


def _as_real(value):
    return torch.view_as_real(value.resolve_conj()) if torch.is_tensor(value) and value.is_complex() else value


def bind(overload, args, kwargs):
    parameters = overload._schema.arguments
    given = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    arguments = {each.name: given.get(each.name, each.default_value) for each in parameters}
    for each in parameters:
        # A schema's `int[2]` takes one number for both.
        if each.N and isinstance(arguments[each.name], int):
            arguments[each.name] = [arguments[each.name]] * each.N
    dense = Call(overload, {name: [*v] if isinstance(v, tuple) else v for name, v in arguments.items()})
    return dense.map(lambda t: t.detach().to_dense().resolve_conj().clone(memory_format=torch.contiguous_format))


def restated(call, overload):
    """The same call through an overload with the same arguments, such as one that takes a scalar; or None."""
    parameters = overload._schema.arguments
    if [each.name for each in parameters] != list(call.arguments):
        return None
    arguments = {}
    for each, own in zip(parameters, call.overload._schema.arguments, strict=True):
        value = call.arguments[each.name]
        if "number" in str(each.type) and torch.is_tensor(value):
            if value.numel() == 0:
                return None
            value = value.flatten()[0].item()
        elif str(each.type) != str(own.type):
            if "Tensor" not in str(each.type) or not isinstance(value, int | float):
                return None
            value = torch.tensor(value)
        arguments[each.name] = value
    return Call(overload, arguments)


def record(overloads, action, *, gradients=False):
    """The calls that `action` makes, in terms of these overloads."""
    from torch.utils._python_dispatch import TorchDispatchMode

    keys, calls = {key_of(each).removesuffix("_") for each in overloads}, []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            kwargs = kwargs or {}
            if key_of(func).removesuffix("_") in keys:
                call = bind(func, args, kwargs)
                calls.extend(filter(None, (restated(call, each) for each in overloads)))
            if func._can_decompose():
                with self:
                    return func.decompose(*args, **kwargs)
            return func(*args, **kwargs)

    # Autograd would take composite ops apart before the mode sees them.
    with torch.inference_mode(not gradients), Recorder():
        action()
    return [call.map(torch.clone) for call in calls]
