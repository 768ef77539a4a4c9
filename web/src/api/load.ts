import { WebPteError } from "../errors.js";
import { openGpu } from "../gpu/device.js";
import { Engine } from "../gpu/engine.js";
import { readProgram } from "../graph/read.js";
import type { FileSource, LoadOptions } from "../types.js";
import { Downloads } from "./download.js";
import { show } from "./elements.js";
import { Model } from "./model.js";

/** Reads a .pte file, and compiles each method whose inputs have fixed shapes. The others compile when first run. */
export async function load(source: FileSource, options: LoadOptions = {}): Promise<Model> {
  const { data = [], signal, device, profile, fusion } = checkOptions(options);
  // One failure ends all the other work.
  const failure = new AbortController();
  const downloads = new Downloads({ ...options, signal: failure.signal });
  let model: Model | undefined;

  async function open(): Promise<Model> {
    const [gpu, program] = await Promise.all([
      openGpu({ device, profile: profile ?? undefined }),
      Promise.all([source, ...data].map((file) => downloads.open(file))).then(([pte, ...ptd]) => readProgram(pte, ptd)),
    ]);
    failure.signal.throwIfAborted();
    model = new Model({ engine: new Engine(program, gpu, { fusion }), program, gpu });
    await Promise.all([model.prepare(), downloads.keep()]);
    return model;
  }

  try {
    return await unlessAborted(open, signal);
  } catch (error) {
    failure.abort();
    model?.dispose();
    throw error;
  }
}

/** @internal A file that goes with a model, such as a tokenizer. It is cached only if `parse` accepts it. */
export function loadFile<T>(source: FileSource, options: LoadOptions, parse: (bytes: Uint8Array) => T): Promise<T> {
  const { signal, cache } = checkOptions(options);
  return unlessAborted(async () => {
    const downloads = new Downloads({ signal, cache });
    const file = await downloads.open(source);
    const parsed = parse(await file.read(0, file.size));
    await downloads.keep();
    return parsed;
  }, signal);
}

function checkOptions(options: LoadOptions): LoadOptions {
  const demand = (name: string, value: unknown, isRight: boolean, kind: string) => {
    if (!isRight) throw new WebPteError("bad-input", `${name} must be ${kind}, but it is ${show(value)}.`);
  };
  demand(
    "The second argument",
    options,
    Object(options) === options && !Array.isArray(options),
    "an object of options",
  );
  const { data = [], signal, device, onProgress } = options;
  demand("`data`", data, Array.isArray(data), "a list of .ptd files");
  demand("`signal`", signal, !signal || !!signal.addEventListener, "an AbortSignal");
  demand("`device`", device, !device || !!device.queue, "a GPUDevice");
  demand("`onProgress`", onProgress, !onProgress || typeof onProgress === "function", "a function");
  return options;
}

function unlessAborted<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(new WebPteError("aborted", "Loading was aborted.", { cause: signal?.reason }));
    if (signal?.aborted) return abort();
    signal?.addEventListener("abort", abort);
    work()
      .then(resolve, reject)
      .finally(() => signal?.removeEventListener("abort", abort));
  });
}
