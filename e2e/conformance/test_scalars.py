"""ExecuTorch's ops on numbers, against Python."""

import math
import operator

from aten_calls import Call, bind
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


def answer(name, args):
    renamed = {"sym_max": max, "sym_min": min, "sym_int": int, "sym_float": float, "sym_not": operator.not_}
    others = {"round": round, "ceil": math.ceil, "trunc": math.trunc, "sym_ite": lambda c, yes, no: yes if c else no}
    return (vars(operator) | renamed | others)[name](*args)


class PythonCall(Call):
    """The ops themselves take only symbolic numbers."""

    def results(self):
        return [answer(self.overload._schema.name.partition("::")[2], self.arguments.values())], []


def build():
    import executorch.exir.passes.executorch_prim_ops_registry  # noqa: F401 (defines the ops)

    methods, runs = {}, []
    for name, samples in ARGUMENTS.items():
        overload = getattr(torch.ops.executorch_prim, name).Scalar
        for args in samples:
            methods[f"{name}{args}"] = PythonCall(overload, bind(overload, args, {}).arguments), None
            runs.append(Run([], [answer(name, args)], [None], f"{name}{args}"))
    return Program(write_methods(methods)), runs


def test_scalar_ops(check_case):
    check_case("scalars", "portable", EXACT, build)
