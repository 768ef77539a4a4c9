"""Files of single calls that a test then feeds itself, for results that no golden describes."""

from aten_calls import bind, pytree
from call_files import write_methods
from table import torch

from webpte.exporter.program import Program


def build(calls):
    """`calls` maps a method's name to an overload's name, its arguments and, if any, a dict of keyword ones.

    A tensor is given as a function that makes it, and a dtype by its name.
    """
    methods = {}
    for method, (name, *args) in calls.items():
        kwargs = args.pop() if isinstance(args[-1], dict) else {}
        packet, _, overload = name.partition(".")
        given = pytree.tree_map(lambda each: each() if callable(each) else each, args)
        options = {key: getattr(torch, value) if key == "dtype" else value for key, value in kwargs.items()}
        methods[method] = bind(getattr(getattr(torch.ops.aten, packet), overload or "default"), given, options), None
    return Program(write_methods(methods)), []


def ones(dtype, *shape):
    return lambda: torch.ones(shape, dtype=getattr(torch, dtype))
