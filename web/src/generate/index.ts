// Text generation, in a file of its own so that the core stays small.
import { load, type Model, WebPteError } from "../index.js";
import type { LoadOptions } from "../types.js";
import { Files } from "./files.js";
import { Generator } from "./generator.js";
import { settingsOf } from "./settings.js";
import { Steps } from "./steps.js";
import { readTokenizer, type Tokenizer } from "./tokenizer.js";
import type { Folder } from "./types.js";

export type * from "./types.js";
export type { Generator, Tokenizer };

/** Loads a language model, a text-to-text model or Whisper, with its tokenizer, and compiles it. */
export async function loadGenerator(folder: Folder, options: LoadOptions = {}): Promise<Generator> {
  const files = await openGenerative(folder, options);
  const [model, tokenizer] = await Promise.allSettled([load(files.source("model.pte"), options), readTokenizer(files)]);
  if (model.status === "rejected") throw model.reason;
  try {
    if (tokenizer.status === "rejected") throw tokenizer.reason;
    const generator = await assemble(model.value, files, tokenizer.value);
    if (!options.signal?.aborted) return generator;
    generator.dispose();
    throw new WebPteError("aborted", "Loading was aborted.", { cause: options.signal.reason });
  } catch (error) {
    model.value.dispose();
    throw error;
  }
}

/** @internal For Python, which has loaded the model itself. */
export async function generatorOf(model: Model, folder: Folder): Promise<Generator> {
  const files = await openGenerative(folder, {});
  return assemble(model, files, await readTokenizer(files));
}

/** Loads the tokenizer of any exported folder, such as a text encoder's. */
export async function loadTokenizer(folder: Folder, options: LoadOptions = {}): Promise<Tokenizer> {
  const files = await Files.open(folder, options);
  files.source("tokenizer.json");
  return (await readTokenizer(files)) as Tokenizer;
}

async function openGenerative(folder: Folder, options: LoadOptions): Promise<Files> {
  const files = await Files.open(folder, options);
  const { manifest } = files;
  if (!manifest || manifest.generation) return files;
  throw new WebPteError("unsupported", `The model's task is ${manifest.task}, so it generates no text. Use \`load\`.`);
}

async function assemble(model: Model, files: Files, tokenizer?: Tokenizer): Promise<Generator> {
  const settings = settingsOf(model, files.manifest, tokenizer?.endToken);
  return new Generator(model, await Steps.create(model, settings.task !== "decoder"), settings, tokenizer);
}
