// The gemm on subgroup matrices, which SwiftShader lacks. `make test-matrices` runs it in Dawn, on Mesa's lavapipe.
import assert from "node:assert/strict";
import { resolve } from "node:path";
import { after, test } from "node:test";
import { openGpu } from "../../src/gpu/device.js";
import { Engine } from "../../src/gpu/engine.js";
import { Builder } from "../builder.js";

const { create, globals } = await import(resolve("web/test/dawn/node_modules/webgpu/index.js"));
const navigator = { gpu: create(["enable-dawn-features=allow_unsafe_apis"]) };
Object.assign(globalThis, globals, { isSecureContext: true });
Object.defineProperty(globalThis, "navigator", { value: navigator });
after(async () => (await openGpu()).device.destroy());

/** float16 numbers of either sign from 1/16 to 1, as bits and as values. */
function halves(count, salt) {
  const bits = Uint16Array.from({ length: count }, (_, i) => {
    const noise = Math.imul(i + salt, 0x9e3779b1) >>> 16;
    return (noise & 0x8000) | (0x2c00 + (noise & 0x0fff));
  });
  const values = Float32Array.from(
    bits,
    (x) => (x >> 15 ? -1 : 1) * 2 ** (((x >> 10) & 31) - 25) * (1024 + (x & 1023)),
  );
  return { bits, values };
}

// No tile divides these. They give the small tile, the same with K in parts, and the large tile.
for (const [M, N, K, units, dispatches] of [
  [70, 76, 136, 1, 1],
  [50, 44, 1096, 2, 2],
  [150, 140, 72, 1, 1],
])
  test(`a float16 linear of ${M} by ${N} by ${K} sums in float32`, async () => {
    const [x, w] = [halves(M * K, 1), halves(N * K, 1 << 20)];
    const b = new Builder();
    const [input, weight] = [b.input(M, K), b.weight("float16", N, K)];
    const result = b.call("linear", input, weight);
    const { values } = b.method;
    values[input.ref].dtype = values[result.ref].dtype = "float16";
    values[weight.ref].data.read = async (at, length) => new Uint8Array(w.bits.buffer).slice(at, at + length);

    const engine = new Engine({ methods: [b.method] }, await openGpu({ profile: { units, threads: 256 } }));
    const inputs = [{ shape: [M, K], data: x.values }];
    const [{ data }] = await engine.run(b.method, inputs);
    const plan = await engine.describe(b.method, inputs);
    engine.dispose();

    assert.match(plan.dispatches[0].wgsl, /subgroupMatrixMultiplyAccumulate/);
    assert.equal(plan.dispatches.length, dispatches);
    for (let i = 0; i < M * N; i++) {
      let sum = 0;
      for (let k = 0; k < K; k++) sum += x.values[Math.floor(i / N) * K + k] * w.values[(i % N) * K + k];
      // One rounding to float16, and float32's error in the sum.
      assert.ok(Math.abs(data[i] - sum) <= Math.abs(sum) * 2 ** -11 + 1e-4, `element ${i} is ${data[i]}, not ${sum}`);
    }
  });
