"""What a file holds beyond one graph of tensors: methods, scalars, state, control flow and external weights."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from control_flow import branch, branch_on_size, each_row, each_row_of_each, nested_branches, recurrence, take_first
from sweeps import portable_test, slow_test
from table import CLOSE, as_module, build, case, nn, torch

from webpte.exporter.cases import Run


def counter():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.full((3,), 7.0))
            self.calls = nn.Buffer(torch.tensor(0))

        def forward(self, x):
            before = self.total * 1
            self.total.add_(x)
            self.calls.add_(1)
            return before, self.total / self.calls

    return Counter()


def cache():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.keys, self.values = (nn.Buffer(torch.zeros(2, 64, 4)) for _ in range(2))

        def forward(self, x, positions):
            self.keys.index_copy_(1, positions, x)
            self.values[:, positions] = x * 2
            return self.keys.sum(1), self.values[:, :8] + 1

    return Cache()


def history():
    class History(nn.Module):
        def __init__(self):
            super().__init__()
            self.past = nn.Buffer(torch.zeros(300))

        def forward(self, x):
            # Each reads what it overwrites, so neither can be done in place.
            self.past[1:] = self.past[:-1].clone()
            self.past.copy_(self.past.flip(0) + x)
            return self.past * 1

    return History()


def repeated(step, times, x):
    for _ in range(times):
        x = step(x)
    return x


ROWS = {0: ("rows", 2, 9)}
COUNTER = case("state/counter", None, (3,), module=counter, more=[((3,),)] * 2)
CACHE = case(
    "state/cache",
    None,
    (2, 3, 4),
    [0, 1, 2],
    module=cache,
    dynamic=[{1: ("new", 1, 8)}, {0: ("new", 1, 8)}],
    more=[((2, 1, 4), [3]), ((2, 2, 4), [63, 1])],
)
QUICK = [
    # Composed as they come, these would double the compiler's work at every step.
    case("chain/views", partial(repeated, lambda x: x.t().reshape(6, 10), 30), (6, 10)),
    case(
        "chain/slices",
        partial(repeated, lambda x: x[1:-1].sin(), 30),
        (70,),
        dynamic=[{0: ("length", 64, 99)}],
        more=[((99,),)],
    ),
    COUNTER,
    CACHE,
    case("cond", branch, [1.0, 2.0], more=[([-1.0, -2.0],), ([3.0, 0.0],)]),
    case("map", each_row, (3, 4), (4,), more=[((3, 4), (4,))]),
    case("scan", recurrence, (5, 4), (4,), weights=[(4, 4)], more=[((5, 4), (4,))]),
]
FURTHER = [
    case("state/history", None, (300,), module=history, more=[((300,),)] * 3),
    case(
        "cond/nested",
        nested_branches,
        [[2.0, 0.0]],
        lambda: torch.tensor(True),
        more=[([[0.5, 0.1]], lambda: torch.tensor(True)), ([[2.0, 0.0]], lambda: torch.tensor(False))],
    ),
    case(
        "cond/on_size",
        branch_on_size,
        (3, 2),
        dynamic=[ROWS],
        more=[((5, 2),), ((4, 2),)],
    ),
    # ExecuTorch takes the example's size as the bound of what a map runs over.
    case(
        "map/dynamic",
        lambda xs: each_row(xs, xs[0] * 2),
        (9, 4),
        dynamic=[ROWS],
        more=[((7, 4),), ((2, 4),)],
    ),
    case(
        "map/dynamic_size",
        lambda xs: (each_row(xs, xs[0] * 2) / xs.shape[0] + torch.arange(xs.shape[0])[:, None]).view(
            xs.shape[0] * 2, 2
        ),
        (9, 4),
        dynamic=[ROWS],
        more=[((7, 4),), ((2, 4),)],
    ),
    case("map/nested", each_row_of_each, (2, 3, 4)),
    case(
        "scan/dynamic",
        recurrence,
        (5, 4),
        (4,),
        weights=[(4, 4)],
        dynamic=[ROWS],
        more=[((9, 4), (4,)), ((2, 4), (4,))],
    ),
    case("item", take_first, (6,), [1, 2], more=[((6,), [0, 0]), ((6,), [5, 1])]),
    case("sizes_as_outputs", lambda x: (x * x.shape[0], x.shape[0] * 2 + 1), (3, 2), dynamic=[ROWS], more=[((8, 2),)]),
    case(
        "size_arithmetic",
        lambda x: (
            x.new_ones(x.shape[0] // 2),
            x / (x.shape[0] / 3),
            x + x.shape[0] % 3,
            x.new_ones(max(x.shape[0], 2)),
        ),
        (6, 2),
        dynamic=[{0: ("rows", 4, 30)}],
        more=[((7, 2),), ((29, 2),)],
    ),
    case(
        "constant_scalars", lambda x, n, scale, flag: (x * n * scale if flag else x, n, 2.5, True), (3,), 4, 0.5, True
    ),
]

test_quick = portable_test(QUICK)
test_further = slow_test(FURTHER)
test_vulkan = slow_test(QUICK + FURTHER, "vulkan")
test_unfused = slow_test(QUICK + FURTHER, fusion=False)


def test_reset_restores_first_values(store, browser):
    stored = store.get(f"{COUNTER.name}-portable", build, COUNTER, "portable")
    with browser.load(stored.pte) as model:
        first, second = (model.run(*stored.runs[0].inputs) for _ in range(2))
        model.reset()
        again = model.run(*stored.runs[0].inputs)
    assert (first[0] == 7).all() and (second[0] != 7).all()
    np.testing.assert_array_equal(again, first)


def test_cache_is_updated_in_place(store, browser):
    stored = store.get(f"{CACHE.name}-portable", build, CACHE, "portable")
    with browser.load(stored.pte) as model:
        dispatches = model.describe()["dispatches"]
    assert len(dispatches) == 4, "two writes and two results, with no copy of a cache"


def build_methods(external):
    """Two methods that share a weight, one that takes a number, and constant ones."""
    from executorch.exir import ExecutorchBackendConfig, to_edge

    from webpte.exporter.golden import golden_runs
    from webpte.exporter.lowerings import serialize

    torch.manual_seed(0)
    weights, x = [torch.randn(6, 6)], torch.randn(5, 6)
    methods = {
        "encode": (as_module(lambda x, w: x @ w, weights), [(x,)], None),
        "decode": (as_module(lambda x, w: x @ w.T + w[0], weights), [(x,)], None),
        "scale": (as_module(lambda x, n: (x * n, n + 1)), [(x, 3), (x, 40)], ((None, torch.export.Dim.DYNAMIC),)),
    }
    programs = {
        name: torch.export.export(module, calls[0], dynamic_shapes=shapes)
        for name, (module, calls, shapes) in methods.items()
    }
    constants = {"length": 256, "rate": 0.5, "causal": True, "table": torch.arange(3.0)}
    manager = to_edge(programs, constant_methods=constants).to_executorch(
        ExecutorchBackendConfig(external_constants=external)
    )
    runs = [
        replace(run, method=name) for name, (module, calls, _) in methods.items() for run in golden_runs(module, calls)
    ]
    runs += [Run([], [constants[name]], [None], name) for name in ("length", "rate", "causal")]
    return serialize(manager), [*runs, Run([], [np.arange(3.0)], ["float32"], "table")]


@pytest.mark.parametrize("external", [pytest.param(False, marks=pytest.mark.slow), True])
def test_methods(external, check_case):
    stored = check_case(f"methods/{'ptd' if external else 'pte'}", "stock-portable", CLOSE, build_methods, external)
    assert bool(stored.data) == external
