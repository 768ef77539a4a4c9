"""Exports the benchmark's workloads and computes their goldens. Whatever is already prepared is kept."""

import argparse
import json
import logging
import shutil
import time
from pathlib import Path

from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from bench import store
from bench.prepare import values
from bench.prepare.golden import TOLERANCE, make_cases, make_inputs
from bench.prepare.peer import export_forms
from bench.prepare.pte import export_pte
from bench.prepare.table import GROUPS
from bench.prepare.workload import Workload
from bench.store import Json
from webpte.files import write_atomically


def count_flops(model: nn.Module, inputs: list[Tensor]) -> int:
    with FlopCounterMode(display=False) as counter:
        model(*inputs)
    return int(counter.get_total_flops())


def prepare(workload: Workload, folder: Path) -> Json:
    """Writes both sides' files, and returns the manifest."""
    model = workload.build().eval().requires_grad_(False)
    values.fill(model)
    inputs = make_inputs(workload, 0)
    values.calibrate(model, inputs)
    cases = make_cases(workload, model)
    write_atomically(folder / "model.pte", export_pte(workload, model, inputs))
    forms = []
    for form, data in export_forms(workload, model, inputs) if workload.has_peer else []:
        write_atomically(folder / f"{form}.onnx", data)
        forms.append(form)
    return {
        "precision": workload.precision,
        "tolerance": TOLERANCE[workload.precision],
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
    parser.add_argument("--again", action="store_true", help="replace what is already prepared")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)  # ExecuTorch's partitioners turn it on for every library.
    groups = {name: group for group, members in GROUPS.items() for name in members}
    prepared = {} if arguments.again else store.read_all(arguments.cache)
    for name in (name for name in store.choose(arguments.workloads, groups) if name not in prepared):
        started, workload, folder = time.monotonic(), GROUPS[groups[name]][name], arguments.cache / name
        shutil.rmtree(folder, ignore_errors=True)
        manifest = prepare(workload, folder) if isinstance(workload, Workload) else workload.prepare(folder)
        manifest |= {"version": store.VERSION, "name": name, "group": groups[name], "position": [*groups].index(name)}
        # Last, so that a folder with a manifest is whole.
        write_atomically(folder / "workload.json", json.dumps(manifest).encode())
        print(f"{name}: ready in {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
