"""A torch.nn.Module as the subject of a check: its export, its goldens, and the cause of a failure."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.fx import Node

from webpte.errors import Error
from webpte.exporter import export
from webpte.exporter.cases import Run, write_case
from webpte.exporter.fingerprint import fingerprint
from webpte.exporter.golden import golden_runs
from webpte.exporter.lowerings import lower
from webpte.exporter.trace import explained, trace
from webpte.files import StrPath
from webpte.model import Model
from webpte.report.results import CaseResult, Divergence
from webpte.verification.calls import boundary_calls, given_calls
from webpte.verification.graph import Graph, upstream
from webpte.verification.layers import Layers
from webpte.verification.matching import distance
from webpte.verification.subject import Subject

_FROZEN = (
    "The exported graph differs from the module even in float64, so the browser is not the cause. "
    "Look for Python state, randomness or control flow that the export froze."
)
_ROUNDED = _FROZEN + " An integer or boolean output may also differ because the weights were rounded to float16."
_NO_CULPRIT = "No op is wrong by more than rounding explains: the tolerance is tighter than this precision allows."


class ModuleSubject(Subject):
    def __init__(
        self,
        module: torch.nn.Module,
        inputs: Any,
        kwargs: Any,
        case_dir: StrPath | None,
        *,
        lowering: str = "portable",
        **options: Any,
    ) -> None:
        calls = given_calls(inputs, kwargs)
        self._case_dir = case_dir
        self._traced = trace(module, *calls[0], **options)
        calls += boundary_calls(self._traced, calls)
        with explained("ExecuTorch cannot lower the model"):
            self.graph = Graph(self._traced)
        self._difference = _FROZEN if options.get("precision", "f32") == "f32" else _ROUNDED
        is_altered = options.get("quantize") or options.get("precision", "f32") != "f32"
        exported = self._traced.module() if is_altered else module
        shared: dict[str, Any] = {"native": exported, "written_inputs": _written_inputs(self.graph.program)}
        with explained("PyTorch cannot run the model on one of the inputs"):
            runs = originals = golden_runs(module, calls, **shared)
            if options.get("quantize"):
                runs = golden_runs(exported, calls, **shared)
        loss = _largest_distance(runs, originals) if options.get("quantize") else None
        super().__init__(type(module).__name__, lowering, lower(self._traced, lowering), [], runs, loss)

    @explained("PyTorch cannot retrace the exported graph")
    def explain(self, result: CaseResult, model: Model, load: Callable[..., Model]) -> CaseResult:
        failed = [number for number, outputs in enumerate(result.runs) if any(output.problem for output in outputs)]
        last = failed[0] if failed else 0
        model.reset()
        # State may carry a fault from an earlier run.
        for number in range(0 if self.graph.is_stateful else last, last + 1):
            layers = self._layers(model, self.runs[number])
            # Right outputs can hide a wrong layer, as when a norm undoes a wrong scale.
            wanted = None if failed else layers.is_biased
            if (failed or result.tolerance is None) and (found := layers.first_divergence(wanted)):
                divergence = self._narrowed(*found, layers, number, load)
                return replace(result, layers=list(layers.layers.values()), divergence=divergence)
            self.graph.advance(layers.native)
        notes = [self._difference if layers.export_differs() else _NO_CULPRIT] if failed else []
        return replace(result, layers=list(layers.layers.values()), notes=notes)

    def _layers(self, model: Model, run: Run) -> Layers:
        return Layers(self.graph, run, model.trace(*run.inputs), reordered="vulkan" in self.lowering)

    def _narrowed(
        self, node: Node, divergence: Divergence, layers: Layers, number: int, load: Callable[..., Model]
    ) -> Divergence:
        """Asks a run without fusion which of the fused ops is at fault, and saves them as a case."""
        notes = [*divergence.notes, *([f"found in run {number}"] if len(self.runs) > 1 else [])]
        if len(divergence.fused) > 1:
            with load(fusion=False) as unfused:
                for run in self.runs[:number] if self.graph.is_stateful else ():
                    unfused.run(*run.inputs)
                alone = self._layers(unfused, self.runs[number])
            if found := alone.first_divergence(set(upstream(node, layers.stored)[0]).__contains__):
                divergence = replace(divergence, layer=replace(divergence.layer, operation=found[1].layer.operation))
            notes.append("without fusion, " + ("this op is still wrong" if found else "these ops are right"))
        if self._case_dir is not None:
            try:
                divergence = replace(divergence, case=str(self._save(Path(self._case_dir), node, divergence, layers)))
            except Error as error:  # the finding matters more than its copy
                notes.append(f"it could not be saved as a case: {error}")
        return replace(divergence, notes=notes)

    @explained("Cannot extract it")
    def _save(self, root: Path, node: Node, divergence: Divergence, layers: Layers) -> Path:
        module, inputs = self.graph.extract(node, layers.stored, layers.native)
        program = export(module, inputs, lowering=self.lowering)
        name = re.sub(r"\W+", "-", divergence.layer.operation.op)
        folder = root / f"{name}-{fingerprint([np.frombuffer(program.pte, np.uint8), inputs])[:8]}"
        write_case(folder, program, golden_runs(module, [inputs]))
        return folder


def _written_inputs(program: ExportedProgram) -> list[int]:
    names = [spec.arg.name for spec in program.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    return [names.index(name) for name in program.graph_signature.user_inputs_to_mutate.values()]


def _largest_distance(runs: list[Run], originals: list[Run]) -> float:
    pairs = zip(*([value for run in side for value in run.expected] for side in (runs, originals)), strict=True)
    comparable = [(a, b) for a, b in pairs if isinstance(b, np.ndarray) and b.dtype.kind == "f" and a.shape == b.shape]
    return max((distance(*pair) for pair in comparable), default=0.0)
