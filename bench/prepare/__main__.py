"""Exports the benchmark's workloads and computes their goldens. Whatever is already prepared is kept."""

import argparse
import hashlib
import json
import logging
import shutil
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from bench import store
from bench.prepare import values
from bench.prepare.golden import TOLERANCE, make_cases, make_inputs
from bench.prepare.peer import export_forms
from bench.prepare.pte import export_pte
from bench.prepare.table import GROUPS
from bench.prepare.workload import Workload
from webpte.files import write_atomically


def fingerprint(workload: Workload, model: nn.Module) -> str:
    exporters = [version(package) for package in ("torch", "executorch", "transformers", "onnxscript")]
    digest = hashlib.sha256(repr((store.VERSION, exporters, replace(workload, build=nn.Identity), model)).encode())
    for tensor in model.state_dict().values():
        digest.update(tensor.flatten()[: values.PERIOD].numpy().tobytes())
    return digest.hexdigest()


def count_flops(model: nn.Module, inputs: list[Tensor]) -> int:
    with FlopCounterMode(display=False) as counter:
        model(*inputs)
    return counter.get_total_flops()


def prepare(workload: Workload, folder: Path) -> dict[str, Any]:
    """Brings the folder's models up to date, and returns its manifest."""
    model = workload.build().eval().requires_grad_(False)
    values.fill(model)
    inputs = make_inputs(workload, 0)
    values.calibrate(model, inputs)
    stamp = fingerprint(workload, model)
    manifest: dict[str, Any] = store.read_all(folder.parent).get(folder.name, {})
    if manifest.get("fingerprint") == stamp:
        return manifest

    shutil.rmtree(folder, ignore_errors=True)
    cases = make_cases(workload, model)
    write_atomically(folder / "model.pte", export_pte(workload, model, inputs))
    forms = []
    for form, data in export_forms(workload, model, inputs) if workload.has_peer else []:
        write_atomically(folder / f"{form}.onnx", data)
        forms.append(form)
    return {
        "version": store.VERSION,
        "fingerprint": stamp,
        "precision": workload.precision,
        "measure": workload.measure,
        "bounds": workload.bounds,
        "flops": count_flops(model, inputs) if workload.measure == "flops" else None,
        "forms": forms,
        "cases": cases,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.prepare", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"workloads, or groups ({', '.join(GROUPS)}); default: all")
    parser.add_argument("--cache", type=Path, default=store.CACHE, help="where the files go")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)  # ExecuTorch's partitioners turn it on for every library.
    groups = {name: group for group, members in GROUPS.items() for name in members}
    for name in store.choose(arguments.workloads, groups):
        started = time.monotonic()
        workload = GROUPS[groups[name]][name]
        manifest = prepare(workload, arguments.cache / name)
        manifest |= {"name": name, "group": groups[name], "position": list(groups).index(name)}
        manifest["tolerance"] = TOLERANCE[workload.precision]
        write_atomically(arguments.cache / name / "workload.json", json.dumps(manifest).encode())
        print(f"{name}: ready in {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
