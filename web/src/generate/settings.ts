// What the generator must know of a model besides its methods.
import { type Model, WebPteError } from "../index.js";
import type { Manifest } from "./files.js";
import type { Task } from "./types.js";

export interface Settings {
  task: Task;
  /** How many tokens the cache holds. */
  context: number;
  stopTokens: number[];
  /** Tokens that are never chosen, and those that are never chosen first. */
  banned: number[];
  bannedFirst: number[];
  /** What an encoder-decoder's text starts with. */
  start: (number | "language")[];
  /** The token of each spoken language's code. */
  languages: Record<string, number>;
  sampleRate?: number;
}

const DEFAULTS = { stopTokens: [], banned: [], bannedFirst: [], start: [], languages: {} };

const TASKS = ["decoder", "text-to-text", "speech-to-text"];

const isToken = (item: unknown) => Number.isInteger(item) || item === "language";

function checked(settings: Settings): Settings {
  const { task, context, stopTokens, banned, bannedFirst, start } = settings;
  const lists = Object.entries({ stopTokens, banned, bannedFirst, start });
  const wrong = [
    ...(TASKS.includes(task) ? [] : [["task", task]]),
    ...(Number.isInteger(context) && context > 0 ? [] : [["context", context]]),
    ...lists.filter(([, list]) => !(Array.isArray(list) && list.every(isToken))),
  ];
  if (!wrong.length) return settings;
  const [[name, value]] = wrong;
  throw new WebPteError(
    "bad-file",
    `webpte.json can't have ${JSON.stringify(value)} as "${name}". Export the model again.`,
  );
}

export function settingsOf(model: Model, manifest?: Manifest, endToken?: number): Settings {
  if (manifest) return checked({ ...DEFAULTS, ...manifest.generation, task: manifest.task } as Settings);
  // ExecuTorch's exporter stores these as methods that return constants.
  const constant = (name: string): number[] => {
    const outputs = model.methods.find((method) => method.name === name)?.outputs ?? [];
    return outputs.flatMap((each) => (each.kind === "constant" ? each.value : [])).map(Number);
  };
  const [context] = [...constant("get_max_context_len"), ...constant("get_max_seq_len")];
  if (!context) {
    const problem = "The file has neither a webpte.json beside it nor a get_max_context_len method.";
    throw new WebPteError("unsupported", `${problem} Write it with \`webpte export\` or ExecuTorch's LLM exporter.`);
  }
  const stopTokens = [...constant("get_eos_ids"), ...(endToken === undefined ? [] : [endToken])];
  return { ...DEFAULTS, task: "decoder", context, stopTokens };
}
