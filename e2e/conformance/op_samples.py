"""Builds an op's stored case: its samples as the methods of one file, with their fp64 answers."""

import contextlib
import functools
import itertools
import json
import math
import random
import sys
import warnings
from collections import Counter
from dataclasses import replace

import numpy as np
from aten_calls import key_of, overloads_of, record
from call_files import write_methods
from table import as_module, torch

from webpte.exporter.program import Program

MAIN_DTYPES = ("float32", "int64", "bool")
OTHER_DTYPES = ("float16", "bfloat16", "int32", "int16", "int8", "uint8")
# For each overload and dtype. Past this many samples, a seeded choice stands for them.
MOST = {"whole": sys.maxsize, "other dtypes": 3, "dynamic": 5, "quick": 12}
LARGEST = 200_000  # elements in a tensor
SPECIAL = [0.0, 1e-30, 1e-4, 0.5, 1.0, 1.5, 2.0, 3.0, 13.25, 88.0, 1e5, 1e30, math.inf]


@functools.cache
def _op_infos(name):
    from torch.testing._internal.common_methods_invocations import op_db

    found = [info for info in op_db if info.name == name]
    assert found, f"PyTorch has no OpInfo named {name}"
    return found


def _run_sample(info, sample, gradients):
    result = info(sample.input, *sample.args, **sample.kwargs)
    first = result[0] if isinstance(result, tuple) else result
    if gradients and first.requires_grad:
        first.backward(torch.randn_like(first))


def _actions(source, dtype, gradients):
    """Functions that each make some calls."""
    if callable(source):
        return [functools.partial(source, lambda *shape: torch.testing.make_tensor(shape, dtype=dtype, device="cpu"))]
    dtype = torch.complex64 if source == "view_as_real" and dtype == torch.float32 else dtype
    infos = [info for info in _op_infos(source) if dtype in info.supported_dtypes("cpu")]
    return [
        functools.partial(_run_sample, info, sample, gradients and "backward" not in source)
        for info in infos
        for sample in info.sample_inputs("cpu", dtype, requires_grad=gradients)
    ]


def _calls(key, sources, dtype_name, most):
    """Up to `most` different calls of each of the op's overloads."""
    dtype, gradients = getattr(torch, dtype_name), key.endswith("backward")
    if gradients and not dtype.is_floating_point:
        return []
    torch.manual_seed(0)
    actions = [action for source in sources for action in _actions(source, dtype, gradients)]
    random.Random(0).shuffle(actions)
    found = {overload: {} for overload in overloads_of(key)}
    for action in actions:
        try:
            calls = record(found, action, gradients=gradients)
        except (RuntimeError, NotImplementedError):
            continue  # PyTorch lacks this dtype for these options
        for call in calls:
            found[call.overload].setdefault(call.describe(), call)
        if all(len(calls) >= most for calls in found.values()):
            break
    return [call for calls in found.values() for call in itertools.islice(calls.values(), most)]


def _with_special_values(call):
    """An elementwise call on every combination of awkward values, and on a wide range of ordinary ones."""
    if torch.Tag.pointwise not in call.overload.tags or not 0 < len(call.tensors) < 3:
        return None
    special = torch.tensor([*SPECIAL, *(-value for value in SPECIAL), math.nan])
    grids = torch.meshgrid([special] * len(call.tensors), indexing="ij")
    columns = (torch.cat([grid.flatten(), torch.randn(500) * 10 ** (torch.rand(500) * 4 - 3)]) for grid in grids)
    return call.on(column.to(tensor.dtype) for column, tensor in zip(columns, call.tensors, strict=True))


def _with_other_dtypes(call):
    """The same elementwise call on tensors of two dtypes, for PyTorch's promotion."""
    if torch.Tag.pointwise not in call.overload.tags or len(call.tensors) != 2:
        return []
    pairs = [("int64", "float32"), ("uint8", "int8"), ("bool", "int16"), ("float16", "bfloat16")]

    def make(name):
        return torch.testing.make_tensor(2, 9, dtype=getattr(torch, name), device="cpu", exclude_zero=name != "bool")

    return [call.on(map(make, pair)) for pair in pairs]


def _grown(call):
    """The call with each size of its first tensor in turn made larger, wherever that size occurs."""

    def grow(tensor, size):
        for dim in (dim for dim, own in enumerate(tensor.shape) if own == size):
            tensor = tensor.index_select(dim, torch.arange(size + 3) * size // (size + 3))  # what is sorted stays so
        return tensor

    sizes = {*call.tensors[0].shape} - {0, 1} if call.arguments.get("sorter") is None else ()
    return [call.map(functools.partial(grow, size=size)) for size in sorted(sizes)]


class LeftOut(Exception):
    """Its text is the reason."""


def _stable_order(call, x):
    """PyTorch leaves the order of equal elements open. Ours is that of a stable sort."""
    dim, count = call.arguments["dim"], call.arguments.get("k")
    results = x.sort(stable=True, dim=dim, descending=call.arguments.get("largest", call.arguments.get("descending")))
    return [each.narrow(dim, 0, count) if x.ndim and count is not None else each for each in results]


def reference(call):
    key = key_of(call.overload)
    if key in ("sort", "topk"):
        return functools.partial(_stable_order, call)
    if key.startswith("empty"):  # any contents are right, and ours are zeros
        return lambda *inputs: [torch.zeros_like(each) for each in call(*inputs)]
    return call


def _check_usable(call):
    tensors = [*call.tensors, *call.inputs, *filter(torch.is_tensor, call.results(*call.inputs)[0])]
    for dtype in (torch.float64, torch.complex32):
        if any(tensor.dtype == dtype for tensor in tensors):
            raise LeftOut(f"uses {str(dtype).removeprefix('torch.')}")
    if any(tensor.numel() > LARGEST for tensor in tensors):
        raise LeftOut("too large to store")


def _answer(call, name):
    from webpte.exporter.golden import golden_runs

    try:
        _check_usable(call)
        (run,) = golden_runs(as_module(reference(call)), [tuple(call.inputs)])
    except (RuntimeError, NotImplementedError, IndexError, TypeError, ValueError) as error:
        raise LeftOut("PyTorch refuses it") from error
    return replace(run, method=name)


def _whole(key, sources):
    main = {dtype: _calls(key, sources, dtype, MOST["whole"]) for dtype in MAIN_DTYPES}
    others = [call for dtype in OTHER_DTYPES for call in _calls(key, sources, dtype, MOST["other dtypes"])]
    firsts = {call.overload: call for call in main["float32"]}.values()
    special = filter(None, map(_with_special_values, firsts))
    mixed = [each for call in firsts for each in _with_other_dtypes(call)]
    return [[call] for call in itertools.chain(*main.values(), others, special, mixed)]


def _of_first_dtype(key, sources, most):
    return next(filter(None, (_calls(key, sources, dtype, most) for dtype in MAIN_DTYPES)))


def _dynamic(key, sources):
    return [[call, *_grown(call)] for call in _of_first_dtype(key, sources, MOST["dynamic"]) if call.tensors]


def _substance(run):
    """An empty result can't be wrong, and a lone element shows no fault in indexing."""
    sizes = [np.size(each) for each in (*run.inputs, run.expected[0])]
    return 0 not in sizes, max(sizes) > 1


def _quick(key, sources):
    """For each overload, its first call with the most substance."""
    best = {}
    for call in _of_first_dtype(key, sources, MOST["quick"]):
        known = best[call.overload][0] if call.overload in best else ()
        with contextlib.suppress(LeftOut):
            if known < (True, True) and known < (substance := _substance(_answer(call, ""))):
                best[call.overload] = substance, call
    sampled = {overload for overload, ((has_elements, _), _) in best.items() if has_elements}
    assert sampled == {*overloads_of(key)}, f"an overload of {key} has no sample with elements"
    return [[call] for _, call in best.values()]


SWEEPS = {"whole": _whole, "dynamic": _dynamic, "quick": _quick}


def build(key, sources, sweep):
    """The file's one data file counts the samples that were left out, by reason."""
    methods, runs, left_out = {}, [], Counter()
    with warnings.catch_warnings(action="ignore"):
        for number, (call, *resized) in enumerate(SWEEPS[sweep](key, sources)):
            name = f"{number} {call.describe()}"[:200]
            try:
                first = _answer(call, name)
            except LeftOut as reason:
                left_out[str(reason)] += 1
                continue
            runs.append(first)
            for other in resized:
                try:
                    run = _answer(other, name)
                except LeftOut:
                    continue
                if [getattr(each, "ndim", 0) for each in run.expected] == [
                    getattr(e, "ndim", 0) for e in first.expected
                ]:
                    runs.append(run)
            bounds = [[size + 4 for size in tensor.shape] for tensor in call.tensors] if sweep == "dynamic" else None
            methods[name] = call, bounds
        return Program(write_methods(methods), {"left-out.json": json.dumps(left_out).encode()}), runs
