"""Runs a module of ExecuTorch's own unit tests, and keeps each program that it exports as a case."""

import pkgutil
import sys
import unittest
from contextlib import ExitStack, suppress
from importlib import import_module
from unittest.mock import patch

from references import answers, functional_copy
from table import torch


class Enough(BaseException):
    """Ends a test that has exported its share of programs."""


def modules_in(package):
    """Those that have tests. Others hold only the catalog's models."""
    found = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
    return [module.name for module in found if ".test_" in module.name and _unit_tests(import_module(module.name))]


def _unit_tests(module):
    return [test for group in unittest.defaultTestLoader.loadTestsFromModule(module) for test in group]


def harvest(module_name, most_per_test):
    """A suite of the first programs of each test."""
    from executorch.exir import EdgeProgramManager

    from webpte.exporter.lowerings import serialize

    tests = _unit_tests(import_module(module_name))
    sources, programs, cases = [], [], {}

    def noting_source(lower):
        def wrapper(program, *args, **kwargs):
            sources.append(functional_copy(program))
            return lower(program, *args, **kwargs)

        return wrapper

    def noting_result(manager, *args, finish=EdgeProgramManager.to_executorch, **kwargs):
        result = finish(manager, *args, **kwargs)
        programs.append((sources[-1], serialize(result)))
        if len(programs) == most_per_test:
            raise Enough
        return result

    with ExitStack() as patches:
        patches.enter_context(patch.object(EdgeProgramManager, "to_executorch", noting_result))
        for name, module in list(sys.modules.items()):
            for function in ("to_edge", "to_edge_transform_and_lower"):
                if name.startswith("executorch.") and ".test." in name and function in vars(module):
                    patches.enter_context(patch.object(module, function, noting_source(vars(module)[function])))
        for test in tests:
            torch.manual_seed(0)
            # Whether ExecuTorch passes its own test is no matter here: some need files that its wheel lacks.
            with suppress(Exception, Enough):
                test.debug()
            for number, (source, program) in enumerate(programs):
                cases[f"{'.'.join(test.id().split('.')[-2:])} {number}"] = (program, *answers(source, program))
            sources.clear()
            programs.clear()
    return cases
