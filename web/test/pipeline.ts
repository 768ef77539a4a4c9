// Takes the sample files through the stages of the runtime that need no GPU.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { byteSource } from "../src/format/source.js";
import { fuse } from "../src/fuse/fuse.js";
import type { Method, Program } from "../src/graph/graph.js";
import { readProgram } from "../src/graph/read.js";
import { hint } from "../src/lower/int.js";
import { Tensor } from "../src/lower/tensor.js";
import { trace } from "../src/lower/trace.js";

const FOLDER = "web/test/files";
const LIMITS = { reads: 7, largestBinding: 2 ** 27 };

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

/** Lowers and fuses a method, by default for its largest inputs. Every value that the host asks for is 1. */
export function compile(method: Method, shapes?: number[][]) {
  const ones = new Proxy([], { get: (_, key) => (key === "length" ? Infinity : 1) });
  const inputs = method.inputs
    .map((ref) => method.values[ref])
    .map((value, i) => ({ shape: shapes?.[i] ?? (value.kind === "tensor" ? value.shape : []), data: ones }));
  const { outputs, updates } = trace(method, { inputs, readBack: ones, seed: 0 }, LIMITS);
  const tensors = outputs.filter((output) => output instanceof Tensor);
  return { shapes: tensors.map(({ shape }) => shape.map(hint)), schedule: fuse(tensors, updates, LIMITS) };
}
