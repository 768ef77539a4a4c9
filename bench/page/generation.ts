// A workload that generates tokens: its tasks, how a runtime is timed and checked on them, and webpte's side.
import type * as Generation from "../../web/src/generate/index.js";
import type { Model } from "../../web/src/index.js";
import type { OutputTensor } from "../../web/src/types.js";
import { type Column, type Entry, mapValues, repeat, timed } from "./entry.js";
import { countDiffering, importRuntime, type LoadOptions, withoutShaders } from "./ours.js";

export interface Case {
  prompt: number[];
  audio?: { block: number[]; length: number; features: string };
  /** The first greedy tokens. */
  golden: number[];
}

interface Task {
  /** The time to the first token, the mean time of each later one, or the time to the last. */
  timed: "first" | "each" | "all";
  tokens: number;
  cases: Case[];
  withoutPeer?: boolean;
}

export interface Manifest {
  tasks: Record<string, Task>;
  /** Tokens that lie this far apart have the same weights, so either is right. */
  period: number;
  /** The length of every prompt that the peer gets. */
  chunk: number;
  headSize?: number;
}

/** Greedy tokens. Unless `fresh`, the cache of the last call may be reused. */
export type Generate = (given: Case, count: number, fresh: boolean) => AsyncIterable<{ token: number }>;

export const fetchManifest = async (folder: string): Promise<Manifest> =>
  (await fetch(`${folder}/workload.json`)).json();

export const allCases = ({ tasks }: Manifest) => Object.values(tasks).flatMap(({ cases }) => cases);

/** Loads a runtime, and checks it on each task. */
export async function enterGenerator(
  { tasks, period }: Manifest,
  load: () => Promise<Partial<Record<Column, Generate>>>,
): Promise<Entry> {
  async function timeTokens(generate: Generate, given: Case, count: number, fresh: boolean): Promise<number> {
    const tokens: number[] = [];
    const start = performance.now();
    let last = start;
    for await (const { token } of generate(given, count, fresh)) {
      last = performance.now();
      tokens.push(token % period);
    }
    if (tokens.length !== count || given.golden.slice(0, count).some((token, i) => token !== tokens[i]))
      throw new Error(`wrong tokens: ${tokens}, not ${count} that start with ${given.golden}`);
    return last - start;
  }
  const timer =
    (task: Task) =>
    (generate: Generate) =>
    async (round: number, brief = false) => {
      const given = task.cases[round % task.cases.length];
      const count = brief ? Math.min(task.tokens, 2) : task.tokens;
      const all = await timeTokens(generate, given, count, task.timed !== "each");
      // Later steps may be under way when a first token arrives, so it is timed in a call of its own.
      return task.timed === "each" ? (all - (await timeTokens(generate, given, 1, false))) / (count - 1) : all;
    };
  const { ms: firstResultMs, result: generators } = await timed(async () => {
    const generators = await load();
    await timer(Object.values(tasks)[0])(Object.values(generators)[0])(0);
    return generators;
  });
  for (const task of Object.values(tasks)) await timer(task)(Object.values(generators)[0])(1);
  return { timers: mapValues(tasks, (task) => mapValues(generators, timer(task))), firstResultMs };
}

let opened: { folder: string; options: LoadOptions; manifest: Manifest; model?: Model };

/** A task's prefill, its first decode step, or its encoder and a step, as calls of the model. Sampling is left out. */
async function callsOf(task: string) {
  opened.model ??= await (await importRuntime()).load(`${opened.folder}/model.pte`, opened.options);
  const { model } = opened;
  const { timed, cases } = opened.manifest.tasks[task];
  const { prompt, audio } = cases[0];
  const [tokens, position] = timed === "first" ? [prompt, 0] : [[0], prompt.length];
  const samples = audio && { data: repeat(audio.block, new Float32Array(audio.length)), shape: [1, audio.length] };
  const step = [
    { data: tokens, shape: [1, tokens.length] },
    { data: [position], shape: [1] },
  ];
  return [
    ...(samples ? [{ method: model.method("encode"), inputs: [samples] }] : []),
    { method: model.method("forward"), inputs: step },
  ];
}

export async function profileTask({ task }: { task: string }) {
  const dispatches = [];
  for (const { method, inputs } of await callsOf(task)) dispatches.push(...(await method.profile(...inputs)));
  return withoutShaders(dispatches);
}

/** How many of the tasks' logits differ from their first. */
export async function repeatTasks({ repeats }: { repeats: number }): Promise<number> {
  const turns = [];
  for (const task of Object.keys(opened.manifest.tasks)) {
    const calls = await callsOf(task);
    turns.push(async () => {
      const outputs = await Promise.all(calls.map(({ method, inputs }) => method.run(...inputs)));
      return (outputs[calls.length - 1][0] as OutputTensor).data as Float32Array;
    });
  }
  return countDiffering(turns, repeats);
}

export async function openOurGenerator(folder: string, options: LoadOptions): Promise<Entry> {
  const { loadGenerator }: typeof Generation = await import(`${location.origin}/generate.js`);
  const manifest = await fetchManifest(folder);
  opened = { folder, options, manifest };
  const prompts = new Map(
    allCases(manifest).map((given) => {
      const { audio, prompt } = given;
      return [given, audio ? { audio: repeat(audio.block, new Float32Array(audio.length)) } : prompt];
    }),
  );
  return enterGenerator(manifest, async () => {
    const generator = await loadGenerator(`${location.origin}${folder}/`, options);
    const webpte: Generate = (given, maxTokens, fresh) => {
      if (fresh) generator.reset();
      return generator.generate(prompts.get(given) ?? [], { maxTokens, stopTokens: [] });
    };
    return { webpte };
  });
}
