"""ExecuTorch's ops on numbers, against Python."""

from aten_calls import bind
from call_files import write_methods
from table import torch

from webpte.compare import EXACT
from webpte.exporter.cases import Run
from webpte.exporter.program import Program

PAIRS = [(7, 2), (-7, 2), (7, -2), (3, 3)]
FLOATS = [(2.5,), (3.5,), (-2.5,), (-1.75,)]
ARGUMENTS = {
    **dict.fromkeys(["add", "sub", "mul", "floordiv", "sym_max", "sym_min"], (*PAIRS, (1.5, -0.25))),
    **dict.fromkeys(["mod", "truediv", "eq", "lt", "le", "gt", "ge"], PAIRS),
    **dict.fromkeys(["neg", "ceil", "round", "trunc", "sym_int"], FLOATS),
    "sym_float": [(3,)],
    "sym_not": [(True,), (False,)],
    "sym_ite": [(True, 4, 5), (False, 4, 5)],
}


def build():
    import executorch.exir.passes.executorch_prim_ops_registry  # noqa: F401 (defines the ops)

    methods, runs = {}, []
    for name, samples in ARGUMENTS.items():
        overload = getattr(torch.ops.executorch_prim, name).Scalar
        for args in samples:
            methods[f"{name}{args}"] = bind(overload, args, {}), None
            runs.append(Run([], [overload(*args)], [None], f"{name}{args}"))
    return Program(write_methods(methods)), runs


def test_scalar_ops(check_case):
    check_case("scalars", "portable", EXACT, build)
