"""Records which shapes a dynamic input may have. ExecuTorch keeps only the upper bound of each size.

The graph has the fixed sizes built in, so with any other it could give a wrong answer rather than fail.
"""

import json
from typing import Any

import torch
from torch.export import ExportedProgram

KEY = "webpte.sizes.v1"  # web/src/graph/sizes.ts reads it


def record_sizes(edge: Any) -> None:
    """Adds named data to an EdgeProgramManager. Other runtimes never look it up."""
    methods = {name: _input_sizes(edge.exported_program(name)) for name in sorted(edge.methods)}
    if dynamic := {name: inputs for name, inputs in methods.items() if any(inputs)}:
        edge._named_data_store.add_named_data(KEY, json.dumps(dynamic).encode())


def _input_sizes(program: ExportedProgram) -> list[dict[str, list[int]] | None]:
    """For each dynamic input: each size's least value, and a group that it shares with the sizes that it must equal."""
    groups: dict[Any, int] = {}

    def least(size: Any) -> int:
        if not varies(size):
            return int(size)
        bounds = program.range_constraints.get(size.node.expr)
        # While tracing, every size counts as at least 2. PyTorch lets such a one be 0 or 1 in a run.
        return int(bounds.lower) if bounds and bounds.lower > 2 else 0

    def describe(shape: Any) -> dict[str, list[int]] | None:
        if not any(map(varies, shape)):
            return None
        keys = [size.node.expr if varies(size) else int(size) for size in shape]
        return {"least": [*map(least, shape)], "groups": [groups.setdefault(key, len(groups)) for key in keys]}

    nodes = zip(program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True)
    return [
        describe(getattr(node.meta.get("val"), "shape", ())) for node, spec in nodes if spec.kind.name == "USER_INPUT"
    ]


def varies(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.is_number
