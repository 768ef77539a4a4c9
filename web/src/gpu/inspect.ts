// Looks inside a run: what each dispatch is, how long it takes, and what it writes.
import { WebPteError } from "../errors.js";
import * as I from "../lower/int.js";
import type { Tensor } from "../lower/tensor.js";
import type { Dispatch } from "../plan/plan.js";
import type { DispatchInfo, TracedDispatch } from "../types.js";
import type { RunInput, RunTensor } from "./exchange.js";
import { type Executable, type Resources, wordsOf } from "./executable.js";

export interface Run {
  executable: Executable;
  unknowns: readonly number[];
  inputs: readonly RunInput[];
}

export type Timed = DispatchInfo & { ms: number };

export type Captured = Omit<TracedDispatch, "tensor"> & { tensor: RunTensor };

const originsOf = ({ step }: Dispatch) => [...new Set(step.origins)].sort((a, b) => a.instruction - b.instruction);

/** A plan may hold two forms of a kernel, of which a run uses one. */
export const isLaunched = (dispatch: Dispatch, unknowns: readonly number[]): boolean =>
  I.valueIn(dispatch.groups, unknowns) > 0;

export const infoOf = (dispatch: Dispatch, unknowns: readonly number[]): DispatchInfo => ({
  kernel: dispatch.name,
  ops: originsOf(dispatch).map((origin) => origin.op),
  shape: dispatch.step.target.shape.map((size) => I.valueIn(size, unknowns)),
  wgsl: dispatch.code,
});

/** Firefox on Metal freezes at about 700 passes in one submit. */
const PASSES_AT_ONCE = 256;
/** Browsers round timestamps to as much as 0.1 ms, so several runs are averaged. */
const MOST_RUNS = 20;
const MOST_MS = 200;

async function timeOnce(
  { gpu: { device }, staging, status }: Resources,
  { executable, unknowns, inputs }: Run,
): Promise<number[]> {
  executable.resize(unknowns);
  executable.send(unknowns, inputs);
  const all = executable.plan.perRun.length;
  const reads: Promise<ArrayBuffer[]>[] = [];
  for (let start = 0; start < all; start += PASSES_AT_ONCE) {
    const count = Math.min(PASSES_AT_ONCE, all - start);
    const querySet = device.createQuerySet({ type: "timestamp", count: 2 * count });
    const buffer = device.createBuffer({
      size: 16 * count,
      usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC,
    });
    const encoder = device.createCommandEncoder();
    if (start === 0) encoder.clearBuffer(status);
    for (let i = 0; i < count; i++) {
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
      executable.sequence.encode(encoder, start + i, start + i + 1, { timestampWrites });
    }
    encoder.resolveQuerySet(querySet, 0, 2 * count, buffer, 0);
    reads.push(
      staging.read(encoder, [
        { buffer, bytes: 16 * count },
        { buffer: status, bytes: 4 },
      ]),
    );
    querySet.destroy();
    buffer.destroy();
  }
  const contents = await Promise.all(reads);
  for (const [, word] of contents) executable.heed(word);
  const stamps = contents.flatMap(([bytes]) => [...new BigInt64Array(bytes)]);
  return executable.plan.perRun.map((_, i) => Math.max(Number(stamps[2 * i + 1] - stamps[2 * i]), 0) / 1e6);
}

export async function timeDispatches(resources: Resources, run: Run): Promise<Timed[]> {
  const { gpu } = resources;
  if (!gpu.device.features.has("timestamp-query"))
    throw new WebPteError("unsupported", 'Profiling needs a device with the feature "timestamp-query".');
  const { perRun, writesState } = run.executable.plan;
  const runs: number[][] = [];
  const start = performance.now();
  do runs.push(await gpu.checked(() => timeOnce(resources, run)));
  while (!writesState && runs.length < MOST_RUNS && performance.now() - start < MOST_MS);
  const warm = runs.length > 1 ? runs.slice(1) : runs;
  const mean = (i: number) => warm.reduce((sum, times) => sum + times[i], 0) / warm.length;
  return perRun.flatMap((each, i) =>
    isLaunched(each, run.unknowns) ? [{ ...infoOf(each, run.unknowns), ms: mean(i) }] : [],
  );
}

function toRowMajor<T extends Float32Array | Int32Array>(
  words: T,
  shape: readonly number[],
  order: readonly number[],
): T {
  if (order.every((d, i) => d === i)) return words;
  const strides = shape.map((_, d) => shape.slice(d + 1).reduce((a, b) => a * b, 1));
  const result = words.slice() as T;
  let next = 0;
  const copy = (depth: number, start: number): void => {
    if (depth === order.length) result[start] = words[next++];
    else for (let i = 0; i < shape[order[depth]]; i++) copy(depth + 1, start + i * strides[order[depth]]);
  };
  copy(0, 0);
  return result;
}

function sliceOf({ source }: Tensor, unknowns: readonly number[]): Pick<Captured, "slice"> {
  if (source.kind !== "computed" || !source.slice?.whole.isResult) return {};
  const { whole, start } = source.slice;
  const values = (sizes: readonly I.Int[]) => sizes.map((size) => I.valueIn(size, unknowns));
  return { slice: { shape: values(whole.shape), start: values(start) } };
}

export async function captureDispatches(
  { gpu, staging, status }: Resources,
  { executable, unknowns, inputs }: Run,
): Promise<Captured[]> {
  const { perRun, layout } = executable.plan;
  const captured: Captured[] = [];
  await gpu.checked(() => {
    executable.resize(unknowns);
    executable.send(unknowns, inputs);
  });
  let start = 0;
  for (const [i, dispatch] of perRun.entries()) {
    const { target } = dispatch.step;
    // A tensor that is written in pieces is whole only after the last.
    if (perRun[i + 1]?.step.target === target) continue;
    const copy = { buffer: executable.bufferOf(dispatch.target), bytes: 4 * I.valueIn(target.numel, unknowns) };
    const [bytes, word] = await gpu.checked(() => {
      const encoder = gpu.device.createCommandEncoder();
      encoder.clearBuffer(status);
      executable.sequence.encode(encoder, start, i + 1);
      return staging.read(encoder, [copy, { buffer: status, bytes: 4 }]);
    });
    executable.heed(word);
    const info = infoOf(perRun.slice(start, i + 1).find((each) => !each.final) ?? dispatch, unknowns);
    const instructions = [
      ...new Set(
        perRun
          .slice(start, i + 1)
          .flatMap(originsOf)
          .map((origin) => origin.instruction),
      ),
    ];
    const result = target.origin ? target : target.source.kind === "written" ? target.source.base : undefined;
    const data = toRowMajor(wordsOf(target, bytes), info.shape, layout.order(target));
    const instruction = result?.isResult ? (result.origin?.instruction ?? -1) : -1;
    const tensor = { shape: info.shape, dtype: target.dtype, data };
    captured.push({ ...info, instructions, instruction, ...sliceOf(target, unknowns), tensor });
    start = i + 1;
  }
  return captured;
}
