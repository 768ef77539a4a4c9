// Damaged files end in a program or a WebPteError, soon and in little memory. WEBPTE_FUZZ sets how many are tried.
import assert from "node:assert/strict";
import { test } from "node:test";
import { createContext, runInContext } from "node:vm";
import { WebPteError } from "../src/errors.js";
import { missingOps } from "../src/lower/trace.js";
import { compile, read, SAMPLES, sample } from "./pipeline.js";

const COUNT = Number(process.env.WEBPTE_FUZZ ?? 3000);
const MOST_CPU_SECONDS = 1;
const MOST_MEGABYTES = 512;
const HANG_MS = 20_000;
const EDGES = [
  0,
  1,
  2,
  -1,
  -2,
  127,
  128,
  255,
  2 ** 15,
  2 ** 16 - 1,
  2 ** 20,
  2 ** 24,
  2 ** 30,
  2 ** 31 - 1,
  -(2 ** 31),
];

function randomFrom(seed: number): (below: number) => number {
  let state = seed;
  return (below) => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) % below;
  };
}

function mutate(original: Uint8Array, random: (below: number) => number): Uint8Array {
  if (random(50) === 0) return original.slice(0, random(original.length));
  const bytes = original.slice();
  const words = new Int32Array(bytes.buffer, 0, bytes.length >> 2);
  // Small words are sizes, indices and offsets: changing those gets past the first checks most often.
  const small = [...words.keys()].filter((i) => Math.abs(words[i]) < 256);
  const changes = [
    () => bytes.set([random(256)], random(bytes.length)),
    () => words.set([EDGES[random(EDGES.length)]], random(words.length)),
    () => words.set([EDGES[random(EDGES.length)]], small[random(small.length)]),
    () => words[small[random(small.length)]]++,
    () => words[small[random(small.length)]]--,
    () => words.set([words[small[random(small.length)]]], small[random(small.length)]),
    () => words.set(words.slice(random(words.length)).subarray(0, 8), random(words.length - 8)),
  ];
  for (let count = 1 + random(3); count > 0; count--) changes[random(changes.length)]();
  return bytes;
}

/** Only a script in a context can be stopped in the middle of a loop. */
const watched = createContext();

async function outcome(files: Uint8Array[]): Promise<string> {
  try {
    const { methods } = await read(files);
    if (missingOps(methods).length) return "unsupported";
    watched.run = () => methods.map((method) => compile(method));
    runInContext("run()", watched, { timeout: HANG_MS });
    return "compiled";
  } catch (error) {
    if (error instanceof WebPteError) return error.code;
    throw error;
  }
}

test(`${COUNT} damaged files`, async (t) => {
  const originals = SAMPLES.map(sample);
  const counts: Record<string, number> = {};
  const faults: string[] = [];
  let slowest = 0;
  for (let seed = 0; seed < COUNT; seed++) {
    const random = randomFrom(seed);
    const which = random(SAMPLES.length);
    const part = random(originals[which].length);
    const files = originals[which].with(part, mutate(originals[which][part], random));
    const fault = (problem: string) => {
      faults.push(`mutation ${seed} of ${SAMPLES[which]}: ${problem}`);
      return "fault";
    };
    const before = process.cpuUsage();
    const result = await outcome(files).catch((error) => fault(error.stack.split("\n", 3).join("")));
    const seconds = process.cpuUsage(before).user / 1e6;
    if (seconds > MOST_CPU_SECONDS) fault(`${seconds} s`);
    slowest = Math.max(slowest, seconds);
    counts[result] = (counts[result] ?? 0) + 1;
  }
  const megabytes = process.resourceUsage().maxRSS / 1024;
  t.diagnostic(`${JSON.stringify(counts)}; at most ${slowest} s and ${Math.round(megabytes)} MB`);
  assert.equal(faults.length, 0, faults.join("\n"));
  assert.ok(megabytes < MOST_MEGABYTES, `${megabytes} MB`);
  assert.ok(counts.compiled > COUNT / 10 && counts["bad-file"] > COUNT / 10, "the mutations miss a stage");
});
