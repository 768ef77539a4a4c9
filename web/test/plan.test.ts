// What fuses, and what a plan may be reused for. The kernels' results are checked in the browser, in e2e/.
import assert from "node:assert/strict";
import { test } from "node:test";
import { PROFILES } from "../src/codegen/profiles.js";
import { SHARED_VECTORS, stagedVectors } from "../src/codegen/tiles.js";
import { candidatesFor } from "../src/codegen/tiling.js";
import { hint } from "../src/lower/int.js";
import { compile } from "../src/plan/plan.js";
import { Builder } from "./builder.js";

const factsOf = (...shapes) => ({ inputs: shapes.map((shape) => ({ shape })), readBack: [], seed: 0 });

function planOf(build, { shapes, profile = PROFILES.baseline } = {}) {
  const builder = new Builder();
  build(builder);
  const inputs = builder.method.inputs.map((ref) => Object.assign(builder.method.values[ref], { dynamic: !!shapes }));
  const limits = { reads: 6, largestBinding: 128 << 20 };
  const facts = factsOf(...(shapes ?? inputs.map((input) => input.shape)));
  return compile(builder.method, facts, { profile, limits, fusion: true, nameOf: (text) => text });
}

const kernelsOf = (build) => planOf(build).perRun.map((dispatch) => dispatch.name);
const vector = (b, size) => b.weight("float32", size);
const linear = (b, x, outputs, inputs) => b.call("linear", x, b.weight("float32", outputs, inputs), vector(b, outputs));
const norm = (b, x, size) => b.call("native_layer_norm", x, [size], vector(b, size), vector(b, size), 1e-5);
const convolve = (b, x, channels = 32) =>
  b.call("convolution", x, b.weight("float32", channels, 32, 3, 3), null, [1], [1], [1], false, [0], 1);

function encoderLayer(b, x, width) {
  const normed = norm(b, x, width);
  const heads = () => b.call("permute", b.call("view", linear(b, normed, width, width), [-1, 4, width / 4]), [1, 0, 2]);
  const [q, k, v] = [heads(), heads(), heads()];
  const scores = b.call("mul", b.call("bmm", q, b.call("permute", k, [0, 2, 1])), 0.25);
  const mixed = b.call("permute", b.call("bmm", b.call("_softmax", scores, -1), v), [1, 0, 2]);
  return b.call("add", x, linear(b, b.call("view", mixed, [-1, width]), width, width));
}

test("views and pointwise ops are one dispatch", () => {
  const chain = (b) => b.call("sigmoid", b.call("add", b.call("permute", b.input(64, 32), [1, 0]), b.input(64)));
  assert.deepEqual(kernelsOf(chain), ["map"]);
});

test("a convolution takes its batch norm, its residual and its activation", () => {
  const block = (b) => {
    const x = b.input(1, 32, 56, 56);
    const sums = convolve(b, x);
    const statistics = [0, 1, 2, 3].map(() => vector(b, 32));
    b.call("relu", b.call("add", b.call("_native_batch_norm_legit_no_training", sums, ...statistics, 0.1, 1e-5), x));
  };
  assert.deepEqual(kernelsOf(block), ["gemm"]);
});

test("channels stay last through a resize and a group norm", () => {
  const resize = (b, x) => b.call("upsample_bilinear2d", x, [112, 112], false);
  const groupNorm = (b, x) => b.call("native_group_norm", x, vector(b, 32), vector(b, 32), 1, 32, 56 * 56, 4, 1e-5);
  for (const between of [resize, groupNorm]) {
    const { perRun, layout } = planOf((b) => convolve(b, between(b, convolve(b, b.input(1, 32, 56, 56)))));
    assert.deepEqual(layout.order(perRun.at(-2).target), [0, 2, 3, 1], between.name);
  }
});

// SwiftShader doesn't fuse a product with a sum, so it can't show what the next three guard against.
test("one kernel decides where each of an antialiased resize's windows starts", () => {
  const { atLoad, perRun } = planOf((b) => b.call("_upsample_bilinear2d_aa", b.input(1, 3, 13, 20), [5, 20], false));
  assert.equal([...atLoad, ...perRun].filter(({ code }) => code.includes("floor(")).length, 1);
});

test("a norm rounds a product before it takes off the mean, and a stored value needs no rounding", () => {
  const rounds = (build) => planOf(build).perRun.some(({ code }) => code.includes("settled"));
  assert.ok(rounds((b) => norm(b, b.call("mul", b.input(4, 64), b.input(4, 64)), 64)));
  assert.ok(!rounds((b) => norm(b, b.input(4, 64), 64)));
});

test("attention rounds a scaled score before it takes off the peak", () => {
  const { perRun } = planOf((b) => encoderLayer(b, b.input(512, 128), 128));
  assert.match(perRun.find(({ name }) => name === "attention").code, /fn score\([^}]*settled/);
});

test("an infinity depends on a uniform, so that no compiler can fold it away", () => {
  const [{ code, uniforms }] = planOf((b) => b.call("_softmax", b.input(4, 63), -1)).perRun;
  assert.match(code, /from_bits\(0xff800000u\)/);
  assert.match(code, /fn from_bits[^}]*uniform_zero\(\)/);
  assert.deepEqual(uniforms, [0]);
});

test("a decomposed attention layer is a norm, one projection, attention and a product", () => {
  assert.deepEqual(
    kernelsOf((b) => encoderLayer(b, b.input(512, 128), 128)),
    ["reduce", "gemm", "attention", "gemm"],
  );
});

test("a norm is one dispatch, whoever reads it", () => {
  const shared = (b) => {
    const normed = norm(b, b.input(64, 32), 32);
    b.call("add", linear(b, normed, 32, 32), normed);
  };
  assert.deepEqual(kernelsOf(shared), ["reduce", "gemm"]);
  assert.equal(kernelsOf((b) => b.call("mean", norm(b, b.input(64, 32), 32), [0])).length, 2);
  assert.equal(kernelsOf((b) => b.call("relu", norm(b, b.input(64, 32), 32))).length, 1);
});

test("a gather at positions that are worked out from a range is a view", () => {
  const rolled = (int) => int("fmod", int("arange", 5, 69, 1), 64);
  const reflected = (int) => int("rsub", int("abs", int("rsub", int("abs", int("arange", -2, 66, 1)), 63)), 63);
  const replicated = (int) => int("clamp", int("arange", -2, 66, 1), 0, 63);
  for (const positions of [rolled, reflected, replicated]) {
    const gather = (b) => b.call("index_select", b.input(64, 32), 0, positions(b.typed.bind(b, "int64")));
    const { atLoad, perRun } = planOf(gather);
    assert.deepEqual([atLoad.length, perRun.length, perRun[0].checks], [0, 1, false], positions.name);
  }
});

test("an activation that reads its input twice goes into the product before it", () => {
  const padded = (b) => {
    const x = convolve(b, b.input(1, 32, 56, 56));
    convolve(b, b.call("constant_pad_nd", b.call("mul", x, b.call("sigmoid", x)), [0, 1, 0, 1], 0));
  };
  assert.deepEqual(kernelsOf(padded), ["gemm", "gemm"]);
});

test("a convolution to three channels is a product, unless its image is tiny", () => {
  const toColours = (side) => kernelsOf((b) => convolve(b, b.input(1, 32, side, side), 3));
  assert.deepEqual([toColours(128), toColours(8)], [["gemm"], ["reduce"]]);
});

test("a long chain of shuffles is stored now and then, before its indices grow too deep", () => {
  for (const op of ["alias", "relu"]) {
    const shuffles = (b) => {
      let x = b.input(6, 10);
      for (let i = 0; i < 100; i++) x = b.call("view", b.call("permute", b.call(op, x), [1, 0]), [6, 10]);
    };
    assert.ok(planOf(shuffles).perRun.length < 25, op);
  }
});

test("the steps of a recurrence share their shaders", () => {
  const recurrence = (b) => {
    const [x, weight] = [b.input(100, 1, 16), b.weight("float32", 16, 16)];
    let state = b.input(1, 16);
    for (let i = 0; i < 100; i++) state = b.call("add", b.call("select", x, 0, i), b.call("linear", state, weight));
  };
  assert.ok(new Set(planOf(recurrence).perRun.map(({ code }) => code)).size < 12);
});

test("a layer of which one row is read computes that row alone", () => {
  const pooled = (b) => b.call("select", linear(b, encoderLayer(b, b.input(512, 128), 128), 64, 128), 0, -1);
  const sizes = planOf(pooled).perRun.map(({ step }) => hint(step.target.numel));
  assert.deepEqual(sizes, [512 * 128, 512 * 384, 128, 128, 64]);
});

test("for one row, the norm and the gate go into the products", () => {
  const gated = (b) => {
    const normed = b.call("et_vk.rms_norm", b.input(1, 128), vector(b, 128), 1e-5);
    const [gate, up] = [linear(b, normed, 256, 128), linear(b, normed, 256, 128)];
    linear(b, b.call("mul", b.call("mul", gate, b.call("sigmoid", gate)), up), 128, 256);
  };
  assert.deepEqual(kernelsOf(gated), ["gemm", "gemm"]);
});

test("4-bit weights stay packed", () => {
  const plan = planOf((b) => {
    const weight = b.call("xnnpack.dequantize_int4", b.weight("uint8", 256, 64), b.weight("float32", 256, 4), 32);
    b.call("linear", b.input(64, 128), weight);
  });
  const constants = plan.perRun.flatMap((dispatch) => dispatch.reads).filter(plan.keyOf);
  assert.equal(
    constants.reduce((bytes, x) => bytes + 4 * hint(x.numel), 0),
    256 * 64 + 256 * 4 * 4,
  );
});

test("layers share their shaders and their buffers", () => {
  const deep = (layers) =>
    planOf((b) =>
      Array(layers)
        .fill(0)
        .reduce((x) => encoderLayer(b, x, 128), b.input(512, 128)),
    );
  const [shallow, deeper] = [deep(3), deep(12)];
  const shaders = (plan) => new Set(plan.perRun.map((dispatch) => dispatch.code)).size;
  assert.equal(shaders(deeper), shaders(shallow));
  assert.equal(deeper.memory.slots.length, shallow.memory.slots.length);
});

test("one plan serves every length in its class", () => {
  const plan = planOf((b) => encoderLayer(b, b.input(4096, 128), 128), { shapes: [[100, 128]] });
  for (const length of [2, 7, 128, 1024]) assert.ok(plan.match(factsOf([length, 128])), `${length}`);
  for (const length of [1, 1025]) assert.equal(plan.match(factsOf([length, 128])), undefined);
});

test("every gemm tile keeps to WebGPU's default limits", () => {
  for (const M of [1, 4, 100])
    for (const tiling of candidatesFor({ M, N: 16, K: 4096 })) {
      assert.ok(stagedVectors(tiling) <= SHARED_VECTORS);
      assert.ok(tiling.tx * tiling.ty * tiling.slices <= 256);
    }
});
