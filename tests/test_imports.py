"""Imports run one way, in the order that docs/architecture.md gives."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
RUNTIME = ROOT / "web" / "src"

STAGES = ["errors", "format", "graph", "types", "lower", "fuse", "codegen", "plan", "gpu", "api", "index", "generate"]
# The folders that install inside webpte use these few modules of it, and each other not at all.
BASE = {"webpte.errors", "webpte.files", "webpte.tensors"}
# An expression simplifies as it is built, by rules that build expressions.
MUTUAL = {("lower/simplify.ts", "lower/expr.ts")}


def runtime_imports():
    """The importer, the imported file, and whether only types are imported."""
    for path in RUNTIME.rglob("*.ts"):
        for types, target in re.findall(r'^(?:im|ex)port (type )?[^;]*? from "(\.[^"]*)\.js";', path.read_text(), re.M):
            names = [file.relative_to(RUNTIME).as_posix() for file in (path, (path.parent / f"{target}.ts").resolve())]
            yield *names, bool(types)


def python_imports():
    """Each module's imports from webpte, those inside functions too."""
    files = [path for folder in ("**", "exporter", "server") for path in ROOT.glob(f"webpte/{folder}/*.py")]
    names = {path: ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in files}

    def imported(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "webpte":
                for alias in node.names:
                    yield name if (name := f"{node.module}.{alias.name}") in names.values() else node.module

    return {name: set(imported(path)) for path, name in names.items()}


def test_a_stage_of_the_runtime_uses_only_those_before_it():
    def stage(file):
        return STAGES.index(re.match(r"\w+", file)[0])

    imports = list(runtime_imports())
    assert {stage(file) for each in imports for file in each[:2]} == set(range(len(STAGES)))
    assert [(user, used) for user, used, _ in imports if stage(used) > stage(user)] == []


def test_no_code_of_the_runtime_imports_itself():
    sorter = graphlib.TopologicalSorter()
    for user, used, only_types in runtime_imports():
        if not only_types and (user, used) not in MUTUAL:
            sorter.add(user, used)
    assert "index.ts" in sorter.static_order()


def test_no_python_module_imports_itself():
    assert "webpte.exporter.trace" in graphlib.TopologicalSorter(python_imports()).static_order()


@pytest.mark.parametrize("package", ["webpte.exporter", "webpte.server"])
def test_the_exporter_and_the_server_stand_below_the_rest(package):
    used = set().union(*(used for name, used in python_imports().items() if name.startswith(package)))
    assert used and {name for name in used if not name.startswith(package)} <= BASE
