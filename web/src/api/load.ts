import { WebPteError } from "../errors.js";
import { openGpu } from "../gpu/device.js";
import { Engine } from "../gpu/engine.js";
import { readProgram } from "../graph/read.js";
import type { FileSource, LoadOptions } from "../types.js";
import { Downloads } from "./download.js";
import { Model } from "./model.js";

/** Reads a .pte file, and compiles each method whose inputs have fixed shapes. The others compile when first run. */
export async function load(source: FileSource, options: LoadOptions = {}): Promise<Model> {
  const { data = [], signal, device, profile, fusion } = options;
  if (!Array.isArray(data)) throw new WebPteError("bad-input", "`data` must be a list of .ptd files.");
  // One failure ends all the other work.
  const failure = new AbortController();
  const downloads = new Downloads({ ...options, signal: failure.signal });
  let model: Model | undefined;

  async function open(): Promise<Model> {
    const [gpu, program] = await Promise.all([
      openGpu({ device, profile }),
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

/** @internal A file that goes with a model, such as a tokenizer, with the errors and cache of `load`. */
export function loadFile(source: FileSource, options: LoadOptions = {}): Promise<Uint8Array> {
  return unlessAborted(async () => {
    const downloads = new Downloads(options);
    const file = await downloads.open(source);
    await downloads.keep();
    return file.read(0, file.size);
  }, options.signal);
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
