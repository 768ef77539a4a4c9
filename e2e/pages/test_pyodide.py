"""The wheel for Python in the page."""

import base64
import io
import shutil
import time

import numpy as np
import pytest
from examples import ROOT, examples
from host import Host
from small_models import stored_model
from table import build
from test_ops import CASES

import webpte
from webpte import wire
from webpte.check import check_runs
from webpte.cli import main
from webpte.demo.jobs import Job
from webpte.demo.site import asset_folder

pytestmark = pytest.mark.exports  # a machine that runs only stored cases can't fetch Pyodide

# The first case of each op.
SAMPLE = list({case.name.partition("/")[0]: case for case in reversed(CASES)}.values())

START = """async ({ base, wheels }) => {
  const { loadPyodide } = await import(`${base}pyodide/pyodide.mjs`);
  const printed = [];
  const pyodide = await loadPyodide({ stdout: (line) => printed.push(line) });
  await pyodide.loadPackage(wheels.map((path) => base + path));
  document.head.append(Object.assign(document.createElement("base"), { href: base }));
  globalThis.python = async (code) => {
    printed.length = 0;
    await pyodide.runPythonAsync(code);
    return printed;
  };
}"""


@pytest.fixture(scope="module")
def python(browser, store, tmp_path_factory):
    """Runs code in Pyodide, on a bundle's site, and returns the lines that it prints."""
    fetched = asset_folder(ROOT / ".cache", "pyodide")
    job = Job("pyodide", fetched)
    job.start()
    while job.status()["state"] == "working":
        time.sleep(0.1)
    assert job.status()["state"] == "ready", job.status()
    folder = tmp_path_factory.mktemp("site")
    assert main(["bundle", str(stored_model(store, "affine").pte), "-o", str(folder), "--pyodide"]) == 0
    shutil.copytree(fetched, folder / "pyodide")
    shutil.copy(stored_model(store, "affine").pte, folder)
    with Host(folder) as host, webpte.Browser(engine=browser.engine) as own:
        wheels = [path.relative_to(folder).as_posix() for path in folder.rglob("*.whl")]
        own.evaluate(START, {"base": host.url, "wheels": wheels})

        def run(code):
            return own.evaluate("(code) => python(code)", code)

        run("import asyncio, base64, gc, io, time, js, numpy as np, webpte; from webpte import wire")
        run.folder = folder
        yield run


@pytest.mark.parametrize("case", SAMPLE, ids=lambda case: case.name)
def test_op(python, store, case):
    stored = store.get(f"{case.name}-portable", build, case, "portable")
    shutil.copy(stored.pte, python.folder / "case.pte")

    class InPage:
        def run(self, *inputs, method):
            [answer] = python(f"""
with await webpte.load("case.pte") as model:
    outputs = await model.run(*wire.decode({wire.encode({}, inputs)!r})[1])
saved = io.BytesIO()
np.savez(saved, *outputs)
print(base64.b64encode(saved.getvalue()).decode())""")
            return list(np.load(io.BytesIO(base64.b64decode(answer))).values())

    [comparisons] = check_runs(InPage(), stored.runs[:1], case.tolerance)
    assert comparisons and [each.problem for each in comparisons if each.problem] == []


@pytest.mark.parametrize(("code", "expected"), examples("pyodide.md", "python"), ids=["run", "bundle"])
def test_the_manuals_examples(python, code, expected):
    assert python(code) == expected


def test_bytes_and_paths_load_and_runs_overlap(python):
    assert (
        python("""
from pathlib import Path
from pyodide.http import pyfetch
content = await (await pyfetch("model.pte")).bytes()
Path("m é.pte").write_bytes(content)
for source in content, Path("m é.pte"):
    with await webpte.load(source) as model:
        runs = [model.run(np.full((2, 4), n, ">f8")[:, ::2], [0, 1]) for n in range(3)]
        print([y[0].tolist() for [y] in await asyncio.gather(*runs)])""")
        == ["[[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]"] * 2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("webpte.load('missing.pte')", "network: Could not download missing.pte (HTTP 404)"),
        ("webpte.load(b'<html>')", "bad-file: This is not an ExecuTorch .pte file: it is an HTML"),
        ("webpte.load(3)", "bad-input: Cannot load a int"),
        ("webpte.load([b'a', b'b'])", "bad-input: Cannot load a list"),
        ("model.run('text', [0, 1])", "bad-input: Input 0 must hold booleans"),
        ("model.run(method='other')", "bad-input: The model has no method 'other'"),
        ("(model.close() or model).run(np.eye(2), [0, 1])", "disposed: "),
    ],
)
def test_errors(python, call, message):
    [printed] = python(f"""
model = await webpte.load("model.pte")
try:
    await {call}
except webpte.Error as error:
    print(f"{{error.code}}: {{error}}")""")
    assert printed.startswith(message)


def test_runs_leak_no_proxies_and_a_dropped_model_frees_its_buffers(python):
    growth, destroyed = python("""
from pyodide.code import run_js
import pyodide_js

async def census(runs):
    for _ in range(runs):
        await model.run(np.eye(2), [0, 1])
    await asyncio.sleep(0)
    gc.collect()
    return len(gc.get_objects()) + pyodide_js._module._hiwire_num_refs()

model = await webpte.load("model.pte")
before = await census(10)
print(await census(200) - before)
run_js('''{
  const { destroy } = GPUBuffer.prototype;
  globalThis.destroyed = 0;
  GPUBuffer.prototype.destroy = function () { destroyed++; destroy.call(this); };
}''')
del model
await census(0)
print(js.destroyed)""")
    assert int(growth) < 20
    assert int(destroyed) > 0


@pytest.mark.slow
def test_it_adds_at_most_a_millisecond_to_a_run(python):
    [overhead] = python("""
model, x, extra = await webpte.load("model.pte"), np.eye(2, dtype=np.float32), []
for _ in range(1000):
    start = time.perf_counter()
    await model.run(x, x[0])
    extra.append(1000 * (time.perf_counter() - start) - model.last_run_ms)
print(np.median(extra))""")
    print(f"overhead: {overhead} ms")
    assert float(overhead) < 1
