// The index algebra may simplify as it likes, but never change a value, a range or the truth of a comparison.
import assert from "node:assert/strict";
import { test } from "node:test";
import { asInt, int } from "../src/lower/expr.js";
import * as I from "../src/lower/int.js";

function generator(state) {
  return (count) => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return Math.floor(((state >>> 0) / 2 ** 32) * count);
  };
}

const SYMBOLIC = { add: I.add, sub: I.sub, mul: I.mul, div: I.div, mod: I.mod, min: I.min, max: I.max };
const PLAIN = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => Math.floor(a / b),
  mod: (a, b) => a - b * Math.floor(a / b),
  min: Math.min,
  max: Math.max,
};

/** Random indices over two sizes and three loops, each with a function that works it out directly. */
function world(pick) {
  const sizes = [0, 1].map((slot) => I.newUnknown(slot, 3, 1, 9));
  const [n, m] = sizes.map(I.ofAtom);
  const vars = [12, n, I.mul(m, 4)].map(I.newVar);
  const leaf = (x) => ({ x, direct: (values) => I.evaluate(x, (atom) => values.get(atom)) });
  const size = () => leaf([2, 3, 4, 6, 8, 12, n, m, I.mul(n, 4), I.mul(n, m), I.add(n, 1)][pick(11)]);
  const index = (depth) => {
    if (depth === 0) return pick(4) ? leaf(I.ofAtom(vars[pick(3)])) : leaf(pick(9) - 3);
    const name = ["add", "add", "add", "sub", "mul", "mul", "div", "div", "mod", "mod", "min", "max"][pick(12)];
    const bySize = /div|mod/.test(name) || (name === "mul" && pick(2));
    const [a, b] = [index(depth - 1), bySize ? size() : index(pick(depth))];
    return { x: SYMBOLIC[name](a.x, b.x), direct: (values) => PLAIN[name](a.direct(values), b.direct(values)) };
  };
  const sample = () => {
    const values = new Map(sizes.map((atom) => [atom, 1 + pick(9)]));
    for (const v of vars) {
      const extent = I.evaluate(v.extent, (atom) => values.get(atom));
      values.set(v, [0, extent - 1, pick(extent)][pick(3)]);
    }
    return values;
  };
  return { index, sample };
}

const valueAt = (x, values) => I.evaluate(x, (atom) => values.get(atom)) + 0;

test("simplified indices keep their values and stay in their ranges", () => {
  const { index, sample } = world(generator(1));
  for (let i = 0; i < 3000; i++) {
    const { x, direct } = index(4);
    for (let j = 0; j < 10; j++) {
      const values = sample();
      const expected = direct(values) + 0;
      assert.equal(valueAt(x, values), expected);
      assert.equal(valueAt(I.recombine(x), values), expected);
      assert.ok(I.lowest(x) <= expected && expected <= I.highest(x));
      assert.ok(valueAt(I.bound(x, false), values) <= expected && expected <= valueAt(I.bound(x, true), values));
    }
  }
});

test("simplified comparisons keep their truth", () => {
  const { index, sample } = world(generator(2));
  const TESTS = { lt: (a, b) => a < b, le: (a, b) => a <= b, eq: (a, b) => a === b };
  for (let i = 0; i < 3000; i++) {
    const [a, b, name] = [index(3), index(2), Object.keys(TESTS)[i % 3]];
    const simplified = int(a.x)[name](int(b.x));
    for (let j = 0; j < 10; j++) {
      const values = sample();
      const sides = simplified.args.map((side) => valueAt(asInt(side), values));
      const truth = sides.length ? TESTS[simplified.def.name](...sides) : simplified.constant === 1;
      assert.equal(truth, TESTS[name](a.direct(values), b.direct(values)));
    }
  }
});

test("a product is bounded by its factors' bounds only where those keep their sign", () => {
  const [i, j] = [8, 8].map((extent) => I.ofAtom(I.newVar(extent)));
  const product = I.mul(I.max(i, I.sub(3, i)), I.max(j, I.sub(3, j)));
  assert.ok(I.bound(product, false) <= 4);
});

test("a reshape and its inverse cost no division", () => {
  const length = I.ofAtom(I.newUnknown(0, 5, 1, 512));
  for (const shape of [
    [3, 5, 7],
    [2, length, 12, 32],
    [length, length],
  ]) {
    const flat = I.ofAtom(I.newVar(I.product(shape)));
    assert.equal(I.ravel(I.unravel(flat, shape), shape), flat);
  }
});
