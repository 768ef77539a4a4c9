// Small files that ask for much are refused before it is spent.
import assert from "node:assert/strict";
import { test } from "node:test";
import { CheckedBuffer, items } from "../src/format/flatbuffer.js";
import { IntList, KernelTypes, Program, Tensor } from "../src/format/generated/program.js";
import { Budget, MAX_ELEMENTS, MAX_ITEMS, MAX_RANK } from "../src/format/limits.js";
import { checkLoops } from "../src/graph/loops.js";
import { compile, read, sample } from "./pipeline.js";

/** Vtable positions. */
const [METHODS_FIELD, SIZES_FIELD, ITEMS_FIELD] = [6, 8, 4];

/** The sample "keywords" with one vector replaced. `word` gives each entry from the position that it takes. */
function withVector(
  find: (root: Program) => [{ bb_pos: number }, number],
  length: number,
  word: (at: number, root: Program) => number,
) {
  const [original] = sample("keywords");
  const root = new CheckedBuffer(original, new Budget()).root(new Program());
  const [{ bb_pos }, field] = find(root);
  const start = Math.ceil(original.length / 4) * 4;
  const file = Buffer.alloc(start + 4 + 4 * length);
  file.set(original);
  const pointer = bb_pos + root.bb.__offset(bb_pos, field);
  file.writeInt32LE(start - pointer, pointer);
  file.writeInt32LE(length, start);
  for (let at = start + 4; at < file.length; at += 4) file.writeInt32LE(word(at, root), at);
  return [new Uint8Array(file)];
}

const withInputOf = (rank: number, size: number) =>
  withVector(
    (root) => [root.executionPlan(0).values(0).val(new Tensor()), SIZES_FIELD],
    rank,
    () => size,
  );

const withMethods = (count: number) =>
  withVector(
    (root) => [root, METHODS_FIELD],
    count,
    (at, root) => root.executionPlan(0).bb_pos - at,
  );

test("rank", async () => {
  await read(withInputOf(MAX_RANK, 1));
  await assert.rejects(read(withInputOf(MAX_RANK + 1, 1)), { code: "limit", message: /dimensions/ });
});

test("elements", async () => {
  await read(withInputOf(2, Math.sqrt(MAX_ELEMENTS)));
  await assert.rejects(read(withInputOf(2, Math.sqrt(MAX_ELEMENTS) + 1)), { code: "limit", message: /elements/ });
  await assert.rejects(read(withInputOf(2, -1)), { code: "bad-file", message: /negative/ });
});

test("tables that are listed many times count each time", async () => {
  assert.equal((await read(withMethods(100))).methods.length, 100);
  await assert.rejects(read(withMethods(MAX_ITEMS / 20)), { code: "limit", message: /items/ });
});

test("a list may not hold a list, such as itself", async () => {
  const [file] = sample("image-portable");
  const buffer = new CheckedBuffer(file, new Budget());
  const values = items(buffer.root(new Program()).executionPlan(0), "values");
  const index = values.findIndex((value) => value.valType() === KernelTypes.IntList);
  const { bb_pos } = values[index].val(new IntList());
  buffer.writeInt32(buffer.__vector(bb_pos + buffer.__offset(bb_pos, ITEMS_FIELD)), index);
  await assert.rejects(read([file]), { code: "bad-file", message: /wrong kind/ });
});

test("a loop must count its trips", async () => {
  const [{ instructions }] = (await read(sample("control"))).methods;
  const at = instructions.findLastIndex((each) => each.op === "prim.add");
  const { args } = instructions[at];
  const changes = [
    [at, { args: [args[0], 0] }],
    [at - 1, { outputs: [args[0].ref] }],
    [at + 1, { op: "prim.lt" }],
    [at + 2, { unless: false }],
    [at + 2, { target: at + 1 }],
  ];
  for (const [position, change] of changes) {
    const changed = instructions.with(position, { ...instructions[position], ...change });
    assert.throws(() => checkLoops(changed, new Budget()), /doesn't count/);
  }
});

test("trips of a loop", async () => {
  const [method] = (await read(sample("control"))).methods;
  for (const value of method.values) if (`${value.shape}` === "2,4") value.shape = [2 ** 20, 4];
  assert.throws(() => compile(method), { code: "limit", message: /instructions/ });
});
