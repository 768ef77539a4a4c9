"""Fixtures for tests of the JavaScript interface and of our pages."""

import shutil

import pytest
from examples import ROOT
from host import Host
from small_models import MODELS, stored_model

from webpte.server import STATIC

PRELUDE = """
const { load, clearCache, WebPteError } = await import("/webpte.js");
const values = ([tensor]) => Array.from(tensor.data, Number);
const failure = (promise) => promise.then(
  () => "no error",
  (error) => (error instanceof WebPteError ? `${error.code}: ${error.message}` : `not ours: ${error.stack}`),
);
// A device of the page's own, with a count of the buffers and textures that are alive on it.
async function countingDevice() {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  const alive = new Set();
  for (const name of ["createBuffer", "createTexture"]) {
    device[name] = (descriptor) => {
      const resource = GPUDevice.prototype[name].call(device, descriptor);
      const destroy = resource.destroy.bind(resource);
      resource.destroy = () => (alive.delete(resource), destroy());
      alive.add(resource);
      return resource;
    };
  }
  return Object.assign(device, { alive, bytes: () => [...alive].reduce((sum, { size = 0 }) => sum + size, 0) });
}
"""


@pytest.fixture(scope="session")
def js_in(store):
    """Runs the body of an async function in a browser's page. `$name` there is the URL of a small model."""
    files = {name: stored_model(store, name).pte for name in MODELS}  # now, so that --export-to sees them

    def run(browser, body, **arguments):
        for name, file in files.items():
            if f"${name}" in body:
                arguments[f"${name}"] = browser.server.register(file, f"{name}.pte")
        return browser.evaluate(f"async ({{ {', '.join(arguments)} }}) => {{ {PRELUDE} {body} }}", arguments)

    return run


@pytest.fixture
def js(js_in, browser):
    return lambda body, **arguments: js_in(browser, body, **arguments)


@pytest.fixture
def host(tmp_path):
    (tmp_path / "site").mkdir()
    with Host(tmp_path / "site") as host:
        yield host


@pytest.fixture
def site(host, store):
    """A host with the runtime, and with the affine model as model.pte."""
    shutil.copy(STATIC / "webpte.js", host.folder)
    shutil.copy(stored_model(store, "affine").pte, host.folder / "model.pte")
    return host


@pytest.fixture
def page(page):
    """Fails the test on any error that the page leaves uncaught."""
    errors = []
    page.on("pageerror", errors.append)
    page.set_default_timeout(120_000)
    yield page
    assert not errors


@pytest.fixture(scope="session")
def demo():
    from webpte.demo.site import serve_demo

    with serve_demo(ROOT / ".cache") as address:
        yield address
