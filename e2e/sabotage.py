"""Makes WebGPU misbehave in a browser's page, to prove that the harness notices."""

import re

_INSTALL = """() => {
  if (globalThis.sabotage) return false;
  const [devices, origins, undo] = [new Set(), new WeakMap(), []];
  function wrap(owner, name, wrapper) {
    const original = owner[name];
    owner[name] = function (...args) { return wrapper.call(this, original.bind(this), ...args); };
    return () => (owner[name] = original);
  }
  const remember = (made, origin) => (origins.set(made, origin), made);
  wrap(GPUDevice.prototype, "createBuffer", function (create, options) {
    devices.add(this);
    return create(options);
  });
  wrap(GPUDevice.prototype, "createShaderModule", (create, options) => remember(create(options), options.code));
  wrap(GPUDevice.prototype, "createComputePipelineAsync", async function (create, options) {
    return remember(await create(options), { ...options, device: this, code: origins.get(options.compute.module) });
  });
  globalThis.sabotage = {
    origins,
    loseDevices: () => Promise.all([...devices].map((each) => (devices.delete(each), each.destroy(), each.lost))),
    wrap: (...args) => undo.unshift(wrap(...args)),
    repair: () => undo.splice(0).forEach((step) => step()),
  };
  return true;
}"""

# Swapping a pipeline as it is used spares compiling all the others again.
_SWAP_PIPELINE = """(use, pipeline) => {
  const { device, layout, compute, code } = sabotage.origins.get(pipeline);
  if (code !== (argument.only ?? code)) return use(pipeline);
  const changed = code.replace(RegExp(argument.pattern, "g"), argument.replacement);
  const module = () => device.createShaderModule({ code: changed });
  use((argument[changed] ??= device.createComputePipeline({ layout, compute: { ...compute, module: module() } })));
}"""
_STORE = r"(fn put_\w+\(at: i32), x: (f32|vec4<f32>)\) \{"


class Sabotage:
    def __init__(self, browser, pte):
        self.browser = browser
        if browser.evaluate(_INSTALL):
            browser.load(pte).close()  # any model shows which device the runtime has
            self.lose_device()  # with the pipelines whose source is unknown

    def wrap(self, owner, name, wrapper, argument=None):
        """Replace a method by the function `wrapper`, which gets the original and then the arguments."""
        self.browser.evaluate(f"(argument) => sabotage.wrap({owner}, '{name}', {wrapper})", argument)

    def lose_device(self):
        self.browser.evaluate("async () => void await sabotage.loseDevices()")

    def rewrite_stores(self, statement, only=None):
        """Make every shader of later loads, or only this one, run `statement` before it stores the float `x`."""
        assert only is None or re.search(_STORE, only)
        change = {"pattern": _STORE, "replacement": f"$1, given: $2) {{ var x = given; {statement}", "only": only}
        self.wrap("GPUComputePassEncoder.prototype", "setPipeline", _SWAP_PIPELINE, change)

    def repair(self):
        self.browser.evaluate("() => globalThis.sabotage?.repair()")
