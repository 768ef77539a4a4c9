"""Makes WebGPU misbehave in a browser's page, to prove that the harness notices."""

import re

_INSTALL = """() => {
  const devices = new Set();
  const originals = [];
  const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (options) {
    devices.add(this);
    return createBuffer.call(this, options);
  };
  globalThis.sabotage = {
    loseDevices: () => Promise.all([...devices].map((each) => (devices.delete(each), each.destroy(), each.lost))),
    wrap(owner, name, wrapper) {
      const original = owner[name];
      originals.unshift([owner, name, original]);
      owner[name] = function (...args) { return wrapper.call(this, original.bind(this), ...args); };
    },
    restore: () => originals.splice(0).forEach(([owner, name, original]) => (owner[name] = original)),
  };
}"""

_STORE = r"(fn put_\w+\(at: i32), x: (f32|vec4<f32>)\) \{"


class Sabotage:
    def __init__(self, browser, pte):
        self.browser = browser
        browser.evaluate(f"() => globalThis.sabotage ? null : ({_INSTALL})()")
        browser.load(pte).close()  # any model shows which device the runtime has

    def wrap(self, owner, name, wrapper, argument=None):
        """Replace a method by the function `wrapper`, which gets the original and then the arguments."""
        self.browser.evaluate(f"(argument) => sabotage.wrap({owner}, '{name}', {wrapper})", argument)

    def lose_device(self):
        self.browser.evaluate("async () => void await sabotage.loseDevices()")

    def rewrite_stores(self, statement, only=None):
        """Make every shader, or only the given one, run `statement` before it stores the float `x`."""
        assert only is None or re.search(_STORE, only)
        self.lose_device()  # with the pipelines that it has compiled
        rewrite = """(create, { code, ...rest }) => {
          const [from, to, only] = argument;
          return create({ ...rest, code: (only ?? code) === code ? code.replace(RegExp(from, "g"), to) : code });
        }"""
        replacement = f"$1, given: $2) {{ var x = given; {statement}"
        self.wrap("GPUDevice.prototype", "createShaderModule", rewrite, [_STORE, replacement, only])

    def restore(self):
        self.browser.evaluate("() => globalThis.sabotage?.restore()")

    def repair(self):
        self.restore()
        self.browser.evaluate("async () => void await globalThis.sabotage?.loseDevices()")
