"""The npm package as a user gets it: packed, installed elsewhere, and used in each way that the manual names."""

import gzip
import json
import shutil
import subprocess

import pytest
from examples import ROOT, examples
from small_models import stored_model

from webpte.server import STATIC

APP = """
import { load } from "webpte";
export const answer = load("model.pte")
  .then((model) => model.run([1, 2, 3, 4], [10, 20]))
  .then(([y]) => y.data.join(), String);
"""
SHOW = "answer.then((text) => (document.body.textContent = text));"

needs_npm = pytest.mark.exports  # a machine that runs only stored cases has no npm either


def call(*command, cwd):
    done = subprocess.run([shutil.which(command[0]), *command[1:]], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "package.json").write_text('{"type": "module"}')
    call("npm", "pack", "--pack-destination", folder, cwd=ROOT)
    call("npm", "install", "--no-audit", "--no-fund", "--prefer-offline", *folder.glob("*.tgz"), "vite@8", cwd=folder)
    return folder


def shown(page, url):
    page.goto(url)
    page.wait_for_selector("body:not(:empty)")
    return page.inner_text("body")


def open_blank(page, site):
    imports = json.dumps({"imports": {"webpte": "./webpte.js"}})
    (site.folder / "index.html").write_text(f'<!doctype html><script type="importmap">{imports}</script>')
    page.goto(site.url)


def test_the_core_is_at_most_100_kb_gzipped():
    assert len(gzip.compress((STATIC / "webpte.js").read_bytes())) <= 100_000


@needs_npm
@pytest.mark.parametrize("worker", [False, True], ids=["script", "worker"])
def test_one_file_is_enough_under_a_strict_policy(app, page, site, worker):
    shutil.copy(app / "node_modules/webpte/web/dist/webpte.js", site.folder)
    site.headers["Content-Security-Policy"] = "default-src 'self'"
    code = APP.replace('"webpte"', '"./webpte.js"')
    (site.folder / "worker.js").write_text(f"{code} answer.then(postMessage);")
    start = "new Worker('worker.js', { type: 'module' }).onmessage = ({ data }) => (document.body.textContent = data);"
    (site.folder / "main.js").write_text(start if worker else code + SHOW)
    (site.folder / "index.html").write_text('<!doctype html><script type="module" src="main.js"></script>')
    assert shown(page, site.url) == "12,24,16,28"


@pytest.mark.exports
def test_the_readmes_page_runs_the_file_that_its_script_exports(page, site, monkeypatch):
    monkeypatch.chdir(site.folder)
    [(script, _)], [(code, _)] = examples("../README.md", "python"), examples("../README.md", "js")
    exec(script, names := {})
    assert (site.folder / "report.html").is_file()
    (site.folder / "main.js").write_text(f"{code} export default [...y.data];")
    open_blank(page, site)
    expected = names["model"](names["torch"].tensor([1.0, 2, 3, 4])).tolist()
    assert page.evaluate("import('./main.js').then((main) => main.default)") == pytest.approx(expected, abs=1e-5)


@needs_npm
def test_a_vite_app(app, page, site):
    both = """
        import { WebPteError } from "webpte";
        import { loadGenerator } from "webpte/generate";
        Promise.all([answer, loadGenerator("missing/").catch((error) => error instanceof WebPteError)])
          .then((results) => (document.body.textContent = results.join(" ")));"""
    (app / "index.html").write_text(f'<!doctype html><head><script type="module">{APP}{both}</script></head>')
    call("npx", "--no", "vite", "build", "--base=./", f"--outDir={site.folder}", cwd=app)
    (site.folder / "webpte.js").unlink()
    assert shown(page, site.url) == "12,24,16,28 true"


@needs_npm
def test_the_declarations_pass_strict_checks(app):
    (app / "use.ts").write_text("""
        import { type GpuTensor, load, type Model, type OutputTensor, WebPteError } from "webpte";
        import { loadGenerator } from "webpte/generate";
        const model: Model = await load(["a", "b"], { onProgress: ({ loaded }) => loaded.toFixed() });
        const [between] = (await model.runOnGpu({ x: [[1n]], image: new Image() })) as GpuTensor[];
        const [y] = (await model.method("forward").run(between, { data: [1], shape: [1] })) as OutputTensor[];
        for await (const { text } of (await loadGenerator("chat/")).generate("Hello")) text.trim();
        new WebPteError("gpu", y.dtype).code satisfies string;
        // @ts-expect-error
        model.internals;
        // @ts-expect-error
        load(42);""")
    options = {"strict": True, "noEmit": True, "module": "nodenext", "target": "es2022"}
    (app / "tsconfig.json").write_text(json.dumps({"compilerOptions": options, "files": ["use.ts"]}))
    call("npx", "--no", "--", "tsc", "-p", app, cwd=ROOT)


def test_the_manuals_examples(page, site, store):
    shutil.copy(stored_model(store, "image").pte, site.folder / "image.pte")
    open_blank(page, site)
    for number, (code, expected) in enumerate(examples("javascript.md", "js")):
        (site.folder / f"{number}.js").write_text(code)
        page.evaluate("printed = [], console.log = (...values) => printed.push(values.join(' ')), 0")
        assert page.evaluate(f"import('./{number}.js').then(() => printed)") == expected
