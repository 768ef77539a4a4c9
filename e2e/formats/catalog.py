"""ExecuTorch's own WebGPU op catalog, with its goldens and tolerances, as cases for the store."""

from importlib import import_module

from references import run_of
from table import Lazy, torch

generator = Lazy("executorch.backends.webgpu.test.op_tests.generate_op_tests")


def describe_catalog():
    def bound(name, case, suite):
        return getattr(suite if getattr(case, name) is None else case, name)

    return [
        [op, position, case.name, bound("atol", case, suite), bound("rtol", case, suite)]
        for op, suite in generator.op_test_registry.items()
        for position, case in enumerate(suite.cases)
    ]


def build_catalog_case(op, position):
    from webpte.exporter.golden import golden_runs
    from webpte.exporter.lowerings import serialize

    suite = generator.op_test_registry[op]
    case = suite.cases[position]
    import_module("webpte.exporter.vulkan")  # spares each export seconds
    torch.manual_seed(0)
    module, inputs, manager = generator.export_case(suite, case)
    if case.golden_fn is None and suite.golden_dtype == "float64":
        return serialize(manager), golden_runs(module, [inputs])
    with torch.no_grad():
        eager = module(*[value.clone() for value in inputs])
        return serialize(manager), [run_of(inputs, case.golden_fn(module, inputs) if case.golden_fn else eager, eager)]
