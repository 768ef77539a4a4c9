"""A program with its goldens, and the checks that need no PyTorch."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from webpte.browser import Browser
from webpte.check import check_runs
from webpte.compare import Tolerance
from webpte.errors import Error
from webpte.exporter.cases import Run, read_case
from webpte.model import Model
from webpte.report.results import CaseResult, KernelTime
from webpte.tensors import describe_type, to_numpy


@dataclass
class Subject:
    name: str
    lowering: str
    source: Any  # whatever `Browser.load` takes
    data: Sequence[Any]
    runs: list[Run]
    quantization_l2: float | None = None

    def check(self, browser: Browser, tolerance: Tolerance | None, profile: str | None) -> CaseResult:
        load = partial(browser.load, self.source, data=self.data, profile=profile)
        with load() as model:
            runs = self.runs_for(model)
            inputs = [", ".join(map(describe_type, run.inputs)) for run in runs]
            known = CaseResult(self.name, self.lowering, tolerance, inputs=inputs, quantization_l2=self.quantization_l2)
            result = replace(known, runs=check_runs(model, runs, tolerance))
            if "timestamp-query" in browser.adapter.features:
                model.reset()
                times = model.profile(*runs[0].inputs, method=runs[0].method)
                kernels = [KernelTime(each["kernel"], each["ops"], tuple(each["shape"]), each["ms"]) for each in times]
                result = replace(result, kernels=kernels)
            try:
                return self.explain(result, model, load)
            except Error as error:  # the outputs have been judged all the same
                return replace(result, notes=[f"The layers were not checked. {error}"])

    def runs_for(self, model: Model) -> list[Run]:
        return self.runs

    def explain(self, result: CaseResult, model: Model, load: Callable[..., Model]) -> CaseResult:
        """Adds what can be told about the cause of the errors. `load` loads the program again."""
        return result


class SavedSubject(Subject):
    """A .pte with inputs and expected outputs, or the folder of a case."""

    def __init__(
        self, source: Any, data: Sequence[Any], inputs: Any, expected: Sequence[Any] | None, method: str | None
    ) -> None:
        is_path = isinstance(source, str | os.PathLike)
        name = Path(source).name if is_path else "model.pte"
        self._is_case = is_path and Path(source).is_dir()
        if self._is_case:
            if inputs or expected or data or method:
                raise Error(f"{source} is the folder of a case, which holds its own inputs and goldens.")
            case = read_case(Path(source))
            super().__init__(name, "saved", case.pte, case.data, case.runs)
            return
        if expected is None:
            raise Error(f"{name} cannot be verified without its expected outputs: pass expected=, or --expected.")
        calls, results = _several(inputs), _several(expected)
        if len(calls) != len(results):
            raise Error(f"There are {len(calls)} sets of inputs, and {len(results)} of expected outputs.")
        self._given, self._method = list(zip(calls, results, strict=True)), method
        super().__init__(name, "saved", source, data, [])

    def runs_for(self, model: Model) -> list[Run]:
        if self._is_case:
            return self.runs
        signature = model.signature(self._method)
        return [
            _typed(model.arrange(call, self._method), [*result.values()], signature) for call, result in self._given
        ]


def _several(values: Any) -> list[Mapping[str, Any]]:
    """Each set of values, by name or by position."""
    return [
        each if isinstance(each, Mapping) else dict(zip(map(str, count()), each, strict=False))
        for each in input_sets(values)
    ]


def input_sets(values: Any) -> list[Any]:
    """A list of tuples or dicts is several sets of values. Anything else is one."""
    if isinstance(values, list) and values and all(isinstance(each, tuple | Mapping) for each in values):
        return values
    return [values if isinstance(values, tuple | list | Mapping) else () if values is None else (values,)]


def _typed(inputs: list[Any], goldens: list[Any], signature: dict[str, Any]) -> Run:
    """Saved goldens are wider than the outputs, whose dtypes only the file tells."""
    if len(goldens) != len(signature["outputs"]):
        raise Error(f"The model has {len(signature['outputs'])} outputs, and {len(goldens)} are expected.")
    dtypes = [spec.get("dtype") for spec in signature["outputs"]]
    expected = []
    for index, (value, dtype) in enumerate(zip(goldens, dtypes, strict=True)):
        array = to_numpy(value)
        if dtype and array.dtype.kind not in "biuf":
            raise Error(f"Expected output {index} must hold numbers, not {array.dtype}.")
        expected.append(array.tolist() if dtype is None else array.astype(np.float64) if "float" in dtype else array)
    return Run(inputs, expected, dtypes, signature["name"])
