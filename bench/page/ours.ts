// webpte, through the public interface of the file that users get, and what is measured on that side alone.
import type * as Runtime from "../../web/src/index.js";
import type { OutputTensor } from "../../web/src/types.js";
import { type Entry, fetchBytes, product, timed } from "./entry.js";
import { usage } from "./spy.js";
import { check, enter, fetchWorkload, type Run, type Workload } from "./workload.js";

export type LoadOptions = Parameters<typeof Runtime.load>[1];

export const importRuntime = (): Promise<typeof Runtime> => import(`${location.origin}/webpte.js`);

let workload: Workload;
let method: ReturnType<Awaited<ReturnType<typeof Runtime.load>>["method"]>;

const run: Run = async (inputs) => ((await method.run(...inputs))[0] as OutputTensor).data as Float32Array;

export async function openOurs(folder: string, options: LoadOptions): Promise<Entry> {
  const { load } = await importRuntime();
  workload = await fetchWorkload(`${folder}/workload.json`);
  const bytes = await fetchBytes(`${folder}/model.pte`);
  return enter(workload, async () => {
    method = (await load(bytes, options)).method("forward");
    return { webpte: run };
  });
}

export const withoutShaders = <T extends { wgsl: string }>(dispatches: T[]) =>
  dispatches.map(({ wgsl, ...rest }) => rest);

export const profile = async () => withoutShaders(await method.profile(...workload.cases[0].inputs));

export async function describe() {
  const { dispatches, bytes } = await method.describe(workload.cases[0].inputs.map(({ shape }) => shape));
  return { dispatches: dispatches.length, bytes };
}

/** Makes the calls in turn, and counts the outputs that differ in any bit from their call's first. */
export async function countDiffering(calls: (() => Promise<Float32Array>)[], repeats: number): Promise<number> {
  const firsts: Int32Array[] = [];
  let differing = 0;
  for (let i = 0; i < repeats; i++) {
    const turn = i % calls.length;
    const output = await calls[turn]();
    const bits = new Int32Array(output.buffer, output.byteOffset, output.length);
    firsts[turn] ??= bits.slice();
    if (!areEqual(bits, firsts[turn])) differing++;
  }
  return differing;
}

function areEqual(a: Int32Array, b: Int32Array): boolean {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

export const repeatCases = ({ repeats }: { repeats: number }): Promise<number> =>
  countDiffering(
    workload.cases.map(
      ({ inputs }) =>
        () =>
          run(inputs),
    ),
    repeats,
  );

/**
 * Runs one sequence at a length that the model hasn't seen, `count` times. The last case ends in masked tokens:
 * cutting some off, or adding more, leaves the other tokens' outputs as they were, so its golden still holds.
 */
export async function timeLength({ length, count }: { length: number; count: number }) {
  const { inputs, golden } = workload.cases[workload.cases.length - 1];
  const resized = inputs.map(({ data }) => ({
    data: Int32Array.from({ length }, (_, i) => data[i] ?? 0),
    shape: [1, length],
  }));
  const outputLength = (golden.length / product(inputs[0].shape)) * length;
  const indices = golden.indices.filter((index) => index < outputLength);
  const resizedGolden = { length: outputLength, indices, values: golden.values.slice(0, indices.length) };
  const pipelines = usage.pipelines;
  const times = [];
  for (let i = 0; i < count; i++) {
    const { ms, result } = await timed(() => run(resized));
    check(result, resizedGolden, workload.tolerance);
    times.push(ms);
  }
  return { times, pipelines: usage.pipelines - pipelines };
}
