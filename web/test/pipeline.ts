// Takes the sample files through the stages of the runtime that need no GPU.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { PROFILES } from "../src/codegen/profiles.js";
import { byteSource } from "../src/format/source.js";
import type { Method, Program } from "../src/graph/graph.js";
import { readProgram } from "../src/graph/read.js";
import { hint } from "../src/lower/int.js";
import { Tensor } from "../src/lower/tensor.js";
import { compile as compilePlan, type Plan, type Target } from "../src/plan/plan.js";

const FOLDER = "web/test/files";
const TARGET: Target = {
  profile: PROFILES.baseline,
  limits: { reads: 6, largestBinding: 2 ** 27 },
  fusion: true,
  nameOf: (text) => createHash("sha1").update(text).digest("hex"),
};

export const SAMPLES = readdirSync(FOLDER).flatMap((file) => file.match(/.*(?=\.pte$)/) ?? []);

/** A sample's .pte, and then its .ptd if it has one. */
export const sample = (name: string): Uint8Array[] =>
  [".pte", ".ptd"]
    .map((extension) => `${FOLDER}/${name}${extension}`)
    .filter(existsSync)
    .map((path) => new Uint8Array(readFileSync(path)));

export const read = ([pte, ...data]: Uint8Array[]): Promise<Program> =>
  readProgram(byteSource(pte), data.map(byteSource));

export const opsOf = ({ instructions }: Method): string[] =>
  instructions.flatMap((each) => ("op" in each ? each.op : []));

/** Compiles a method down to its shaders, by default for its largest inputs. Each value that the host reads is 1. */
export function compile(method: Method, shapes?: number[][]): Plan & { shapes: number[][] } {
  const ones = new Proxy([], { get: (_, key) => (key === "length" ? Infinity : 1) });
  const inputs = method.inputs
    .map((ref) => method.values[ref])
    .map((value, i) => ({ shape: shapes?.[i] ?? (value.kind === "tensor" ? value.shape : []), data: ones }));
  const plan = compilePlan(method, { inputs, readBack: ones, seed: 0 }, TARGET);
  return { ...plan, shapes: plan.results.filter((x) => x instanceof Tensor).map(({ shape }) => shape.map(hint)) };
}
