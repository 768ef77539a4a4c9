// A workload of tensors in and one tensor out: its inputs, its goldens, and how a runtime is held to them.
import { type Column, type Entry, mapValues, product, repeat, timed } from "./entry.js";

export interface Tensor {
  data: Float32Array<ArrayBuffer> | Int32Array<ArrayBuffer>;
  shape: number[];
}

export interface Golden {
  length: number;
  indices: number[];
  values: number[];
}

interface Manifest {
  tolerance: number;
  cases: { inputs: { shape: number[]; integer: boolean; block: number[] }[]; golden: Golden }[];
}

export interface Workload {
  tolerance: number;
  cases: { inputs: Tensor[]; golden: Golden }[];
}

/** From typed arrays in to a typed array out. */
export type Run = (inputs: Tensor[]) => Promise<Float32Array>;

export async function fetchWorkload(url: string): Promise<Workload> {
  const manifest: Manifest = await (await fetch(url)).json();
  const cases = manifest.cases.map(({ inputs, golden }) => ({
    golden,
    inputs: inputs.map(({ shape, integer, block }) => ({
      data: repeat(block, new (integer ? Int32Array : Float32Array)(product(shape))),
      shape,
    })),
  }));
  return { tolerance: manifest.tolerance, cases };
}

/** The relative error over the golden's sample. Throws when it passes the tolerance, or is NaN. */
export function check(output: Float32Array, golden: Golden, tolerance: number): number {
  if (output.length !== golden.length) throw new Error(`${output.length} output elements, not ${golden.length}`);
  const differences = golden.indices.map((index, i) => output[index] - golden.values[i]);
  const error = Math.hypot(...differences) / Math.hypot(...golden.values);
  if (!(error <= tolerance)) throw new Error(`wrong output: relative error ${error.toExponential(1)} > ${tolerance}`);
  return error;
}

/** Times `load` and the first run together, and checks both cases. */
export async function enter(workload: Workload, load: () => Promise<Partial<Record<Column, Run>>>): Promise<Entry> {
  const { cases, tolerance } = workload;
  const [one, other] = cases;
  const { ms: firstResultMs, result } = await timed(async () => {
    const runs = await load();
    const [run] = Object.values(runs);
    return { runs, run, output: await run(one.inputs) };
  });
  const error = Math.max(
    check(result.output, one.golden, tolerance),
    check(await result.run(other.inputs), other.golden, tolerance),
  );
  const timer = (run: Run) => async (round: number) => {
    const { inputs, golden } = cases[round % cases.length];
    const { ms, result: output } = await timed(() => run(inputs));
    check(output, golden, tolerance);
    return ms;
  };
  return { timers: { run: mapValues(result.runs, timer) }, firstResultMs, error };
}
