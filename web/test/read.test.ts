import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { WebPteError } from "../src/errors.js";
import { byteSource } from "../src/format/source.js";
import type { Method, TensorValue } from "../src/graph/graph.js";
import { readProgram } from "../src/graph/read.js";
import { compile, opsOf, read, SAMPLES, sample } from "./pipeline.js";

const methodOf = async (name: string): Promise<Method> => (await read(sample(name))).methods[0];
const tensorsOf = ({ values }: Method): TensorValue[] => values.filter((value) => value.kind === "tensor");
const statesOf = (method: Method): string[] => tensorsOf(method).flatMap(({ state }) => state ?? []);

describe("every sample lowers to the shapes that its file records", () => {
  for (const name of SAMPLES.filter((each) => !each.startsWith("refused"))) {
    test(name, async () => {
      for (const method of (await read(sample(name))).methods) {
        const outputs = method.outputs.map((output) => method.values[output?.ref]);
        assert.deepEqual(
          compile(method).shapes,
          outputs.flatMap((value) => (value?.kind === "tensor" ? [value.shape] : [])),
        );
      }
    });
  }
});

test("a model costs the same dispatches in every lowering", async () => {
  const dispatches = async (name: string) => compile(await methodOf(name)).perRun.length;
  for (const name of SAMPLES.filter((each) => /^(image|text)/.test(each))) {
    assert.equal(await dispatches(name), await dispatches(name.replace(/-.*/, "-portable")), name);
  }
});

test("sizes follow the inputs across delegates", async () => {
  for (const name of SAMPLES.filter((each) => each.startsWith("text"))) {
    assert.deepEqual(compile(await methodOf(name), [[1, 2]]).shapes, [[1, 2, 8]], name);
  }
  assert.deepEqual(Object.keys((await read(sample("text-mixed"))).delegates).sort(), [
    "VulkanBackend",
    "XnnpackBackend",
  ]);
});

test("a .ptd file gives the same weights in every lowering", async () => {
  const weights = async (name: string) => {
    const data = tensorsOf(await methodOf(name)).flatMap((tensor) => tensor.data ?? []);
    return Promise.all(data.sort((a, b) => a.byteLength - b.byteLength).map((each) => each.read(0, each.byteLength)));
  };
  const expected = await weights("external-portable");
  assert.deepEqual(
    expected.map((bytes) => bytes.length),
    [8 * 4, 8 * 32 * 4],
  );
  assert.deepEqual(await weights("external-vulkan"), expected);
  assert.deepEqual(await weights("external-xnnpack"), expected);
});

test("reading a program leaves its weights in the file", async () => {
  const [pte, ptd] = sample("external-xnnpack").map(byteSource);
  let bytes = 0;
  const counted = (offset: number, length: number) => {
    bytes += length;
    return ptd.read(offset, length);
  };
  await readProgram(pte, [{ size: ptd.size, read: counted }]);
  assert.ok(bytes < 8 * 32 * 4, `${bytes} of ${ptd.size}`);
});

test("mutable buffers are state, and nothing else is", async () => {
  for (const name of ["state", "state-alone", "state-aliased"]) {
    const method = await methodOf(name);
    assert.equal(statesOf(method).length, 1, name);
    assert.ok(opsOf(method).includes("copy_"), name);
  }
  const [add, peek] = (await read(sample("state-shared"))).methods.map(statesOf);
  assert.deepEqual([add.length, add], [1, peek]);
  assert.deepEqual(statesOf(await methodOf("control")), []);
});

test("keywords name inputs, and None and strings are fixed", async () => {
  const { inputNames, inputs, values } = await methodOf("keywords");
  assert.deepEqual(inputNames, [undefined, undefined, undefined, "gain", "shift"]);
  assert.deepEqual(
    inputs.map((ref) => values[ref].fixed),
    [undefined, null, null, undefined, undefined],
  );
});

test("a blob's dropped input is told by its shape", async () => {
  const { inputs, instructions } = await methodOf("unused-input");
  assert.deepEqual(instructions[0].args, [{ ref: inputs[1] }]);
});

test("integers in a blob keep the width of the model's", async () => {
  const computed = tensorsOf(await methodOf("text-vulkan")).filter(({ data }) => !data);
  assert.ok(computed.every(({ dtype }) => dtype !== "int32"));
});

describe("refusals name their cause", () => {
  const bytes = (text: string) => new Uint8Array(Buffer.from(text, "latin1"));
  const edited = (name: string, from: string, to: string) => [
    bytes(Buffer.from(sample(name)[0]).toString("latin1").replace(from, to)),
  ];
  const [pte, ptd] = sample("external-portable");
  const otherShape = bytes(Buffer.from(ptd).toString("latin1").replace("\x08\0\0\0\x20\0\0\0", "\x20\0\0\0\x08\0\0\0"));
  const cases: [Uint8Array[], string, RegExp][] = [
    [[bytes("")], "bad-file", /empty/],
    [[bytes("\n<!DOCTYPE html><title>404</title>")], "bad-file", /HTML.*URL/],
    [[bytes("version https://git-lfs.github.com/spec/v1\noid sha256:0")], "bad-file", /git lfs pull/],
    [[bytes("PK\x03\x04\0\0\x08\x08")], "bad-file", /\.pt2.*webpte\.export/],
    [[bytes("\x08\x0a\x12\x07pytorch")], "bad-file", /ONNX.*webpte\.export/],
    [[bytes("\x1c\0\0\0TFL3")], "bad-file", /TensorFlow Lite/],
    [[bytes("GGUF\x03\0\0\0")], "bad-file", /GGUF/],
    [[bytes('\x40\0\0\0\0\0\0\0{"weight"')], "bad-file", /safetensors/],
    [[bytes("\x1f\x8b\x08\0")], "bad-file", /gzip/],
    [[bytes('{"error":"Unauthorized"}')], "bad-file", /it is text/],
    [[ptd], "bad-file", /\.ptd file of weights/],
    [[pte, pte], "bad-file", /Only \.ptd files/],
    [[pte], "bad-file", /kept in a separate \.ptd/],
    [[pte, sample("external-vulkan")[1]], "bad-file", /in none of the \.ptd files/],
    [[pte, otherShape], "bad-file", /another shape/],
    [[pte, ptd, ptd], "bad-file", /given twice/],
    [[pte, ptd.subarray(0, -1)], "bad-file", /\.ptd file is truncated/],
    [[sample("image-vulkan")[0].subarray(0, -1)], "bad-file", /\.pte file is truncated/],
    [edited("state", "ET12", "ET13"), "unsupported", /newer ExecuTorch.*ET13/],
    [edited("image-vulkan", "VK00", "VK01"), "unsupported", /newer ExecuTorch.*VK01/],
    [edited("image-vulkan", "VulkanBackend", "CoreMLBackend"), "unsupported", /CoreMLBackend.*webpte\.export/],
    [edited("state", "aten::add", "aten::<b>"), "bad-file", /not the name of an op/],
    [sample("refused-slice"), "unsupported", /slice of a larger tensor/],
    [sample("refused-input"), "unsupported", /dropped an unused input/],
    [sample("refused-buffer"), "unsupported", /updates a buffer inside a blob/],
    [sample("refused-int8"), "unsupported", /linear without bias as int8/],
    [sample("refused-float64"), "unsupported", /float64.*model\.float\(\)/],
  ];
  for (const [files, code, message] of cases) {
    test(message.source, () => assert.rejects(read(files), { name: "WebPteError", code, message }));
  }
});

test("a file cut short anywhere is refused", async () => {
  for (const name of ["image-portable", "int8-vulkan", "int4-xnnpack"]) {
    const [pte] = sample(name);
    for (let length = 0; length < pte.length; length += 13)
      await assert.rejects(read([pte.subarray(0, length)]), WebPteError);
  }
});

test("no name in a file reaches a shader", async () => {
  const shaders = async (file: Uint8Array) =>
    (await read([file])).methods.flatMap((method) => compile(method).perRun.map(({ code }) => code));
  const names = { keywords: ["forward", "gain", "shift"], "state-shared": ["peek", "total"] };
  for (const [name, words] of Object.entries(names)) {
    const [original] = sample(name);
    let text = Buffer.from(original).toString("latin1");
    for (const word of words) {
      assert.ok(text.includes(word), word);
      text = text.replaceAll(word, "}/*<b>;".slice(0, word.length));
    }
    const expected = await shaders(original);
    assert.ok(expected.length);
    assert.deepEqual(await shaders(new Uint8Array(Buffer.from(text, "latin1"))), expected);
  }
});
