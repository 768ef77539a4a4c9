// The page that `webpte bundle` writes. It is built unminified, for the user to edit.
import { monoSamples } from "../demo/audio.js";
import { exampleInput, formatOutput } from "../demo/examples.js";
import { CACHE_NAME } from "../src/api/cache.js";
import { formatSpec } from "../src/api/signature.js";
import { type LoadOptions, load } from "../src/index.js";

type Sources = Record<string, string[]>;

const form = document.forms[0];
const [field, button] = form.elements as unknown as HTMLInputElement[];
const output = document.querySelector("pre") as HTMLElement;

function show(text: unknown): void {
  output.textContent = String(text);
}

const options: LoadOptions = {
  cache: true,
  onProgress: ({ loaded }) => show(`Loading: ${(loaded / 1e6).toFixed(1)} MB`),
};

async function openModel(sources: Sources) {
  const data = Object.keys(sources).flatMap((name) => (name.endsWith(".ptd") ? [sources[name]] : []));
  const model = await load(sources["model.pte"], { ...options, data });
  const { name, inputs } = model.methods.find((method) => method.name === "forward") ?? model.methods[0];
  show(`${name}(${inputs.map(formatSpec).join(", ")})`);

  return async function run() {
    const start = performance.now();
    const outputs = await model.method(name).run(...inputs.map((spec) => exampleInput(spec)));
    const ms = performance.now() - start;
    show(`Ran on random inputs in ${ms.toFixed(1)} ms.\n\n${outputs.map(formatOutput).join("\n")}`);
  };
}

async function openGenerator(sources: Sources) {
  const { loadGenerator } = await import("../src/generate/index.js");
  const generator = await loadGenerator(sources, options);
  const listens = generator.task === "speech-to-text";
  Object.assign(field, { hidden: false, type: listens ? "file" : "text", required: true });
  show("Ready.");

  return async function run() {
    show("");
    const prompt = listens ? { audio: await monoSamples((field.files as FileList)[0]) } : field.value;
    for await (const { text } of generator.generate(prompt, { maxTokens: 64 })) output.append(text);
  };
}

/** Parts are named by their contents, so those of each earlier model would stay in the visitor's cache. */
async function dropOldParts(sources: Sources): Promise<void> {
  const address = (name: string) => new URL(name, location.href).href;
  const current = Object.values(sources).flat().map(address);
  const cache = await caches.open(CACHE_NAME);
  for (const { url } of await cache.keys()) {
    if (url.startsWith(address("part-")) && !current.includes(url)) await cache.delete(url);
  }
}

async function main(): Promise<void> {
  const manifest = await fetch("webpte-bundle.json", { cache: "no-cache" });
  const { sources, generates } = await manifest.json().catch(() => {
    throw new Error("webpte-bundle.json is missing or damaged. Upload the whole folder.");
  });
  await dropOldParts(sources).catch(() => {}); // storage may be refused
  const run = await (generates ? openGenerator(sources) : openModel(sources));
  button.disabled = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    await run().catch((error) => output.append(`\n\n${error}`)); // after any text that has come
    button.disabled = false;
  };
}

main().catch(show);
