// From a prompt to a stream of tokens and text.
import { WebPteError } from "../errors.js";
import type { Model } from "../index.js";
import type { AdapterInfo } from "../types.js";
import { checkOptions, speechOf, tokensOf } from "./request.js";
import type { Choice } from "./sampler.js";
import type { Settings } from "./settings.js";
import { handled, type Steps } from "./steps.js";
import { type Tokenizer, textStream } from "./tokenizer.js";
import type { GenerateOptions, Piece, Prompt, Stats, Task } from "./types.js";

/** Steps are queued this far ahead, as a read-back takes longer than a small model's step. */
const AHEAD = { hardware: 4, software: 2 };
const TOKENS_IN_A_CHARACTER = 4;
const GREEDY = { temperature: 0, topK: Infinity, topP: 1, seed: 0, draw: 0 };

export class Generator {
  readonly task: Task;
  /** How many tokens the prompt and the answer may have together. An encoder's source may have as many again. */
  readonly context: number;
  readonly sampleRate?: number;
  readonly adapter: AdapterInfo;
  readonly tokenizer?: Tokenizer;
  /** Of the last call of `generate`, so far. */
  stats?: Stats;

  readonly #model: Model;
  readonly #steps: Steps;
  readonly #settings: Settings;
  readonly #banned: Record<"always" | "first" | "allButLanguages", GPUBindGroup>;
  /** The tokens that the cache is known to start with. Steps that were queued ahead write only beyond them. */
  #cached: number[] = [];
  #calls = 0;

  /** @internal */
  constructor(model: Model, steps: Steps, settings: Settings, tokenizer?: Tokenizer) {
    [this.#model, this.#steps, this.#settings] = [model, steps, settings];
    ({ task: this.task, context: this.context, sampleRate: this.sampleRate } = settings);
    this.adapter = model.adapter;
    this.tokenizer = tokenizer;
    this.#banned = {
      always: steps.sampler.ban(settings.banned),
      first: steps.sampler.ban([...settings.banned, ...settings.bannedFirst]),
      allButLanguages: steps.sampler.ban(Object.values(settings.languages), true),
    };
  }

  /** Takes the whole prompt or conversation, and computes only what differs from the last. A call aborts the last. */
  async *generate(prompt: Prompt, options: GenerateOptions = {}): AsyncGenerator<Piece, void, void> {
    const started = performance.now();
    const { maxTokens, stopTokens, signal, sampling } = checkOptions(options, this.#settings);
    const { given, source, language } = this.#read(prompt);
    const check = this.#begin(signal);
    const stats: Stats = { promptTokens: 0, reusedTokens: 0, tokens: 0, prefillMs: 0, decodeMs: 0, finish: "aborted" };
    this.stats = stats;
    const continued = !source && typeof prompt === "string" ? given : [];
    const textOf = this.tokenizer && textStream(this.tokenizer, continued.slice(-TOKENS_IN_A_CHARACTER));
    try {
      check();
      this.#steps.begin();
      const tokens = source ? await this.#encode(source, language, check) : given;
      check();
      const reused = this.#rewind(tokens);
      [stats.promptTokens, stats.reusedTokens] = [given.length, source ? 0 : reused];
      const count = Math.min(maxTokens, this.context - tokens.length);
      const choice = (draw: number) => ({ ...sampling, draw, banned: this.#banned[draw ? "always" : "first"] });
      for await (const token of this.#continue(tokens, count, choice, check)) {
        const elapsed = performance.now() - started;
        if (stats.tokens === 0) stats.prefillMs = elapsed;
        if (stopTokens.includes(token)) {
          stats.finish = "stop";
          return;
        }
        stats.decodeMs = elapsed - stats.prefillMs;
        if (++stats.tokens === maxTokens) stats.finish = "length";
        yield { token, text: textOf?.(token) ?? "" };
      }
    } catch (error) {
      check(); // work that was cut short fails in ways of its own
      throw error;
    }
    if (stats.finish !== "length") throw this.#full("The answer has filled the context");
  }

  /** Forgets the cache, and aborts a call that is under way. */
  reset(): void {
    this.#begin();
    this.#cached = [];
  }

  dispose(): void {
    this.#model.dispose();
    this.#steps.sampler.dispose();
  }

  #read(prompt: Prompt): { given: number[]; source?: Int32Array | Float32Array; language?: number } {
    const { longestSource, sampler } = this.#steps;
    if (this.task === "speech-to-text") return { given: [], ...speechOf(prompt, longestSource, this.#settings) };
    const given = tokensOf(prompt, this.tokenizer, sampler.count);
    const isSource = this.task === "text-to-text";
    if (given.length > (isSource ? longestSource : this.context - 1))
      throw this.#full(`The prompt's ${given.length} tokens leave no room in the context`);
    return { given, source: isSource ? Int32Array.from(given) : undefined };
  }

  #full(problem: string): WebPteError {
    const cure = "Shorten the prompt, set maxTokens, or export the model with a larger --context.";
    return new WebPteError("limit", `${problem}, which holds ${this.context} tokens. ${cure}`);
  }

  /** Returns what a call must run after each wait, before it touches the cache again. */
  #begin(signal?: AbortSignal): () => void {
    const call = ++this.#calls;
    return () => {
      void this.#model.internals; // which a disposed model refuses
      if (signal?.aborted) throw new WebPteError("aborted", "Generation was aborted.", { cause: signal.reason });
      if (call !== this.#calls) throw new WebPteError("aborted", "Generation was ended by a later call.");
    };
  }

  /** Encodes the source, and returns the tokens that the decoder starts from. */
  async #encode(source: Int32Array | Float32Array, language: number | undefined, check: () => void): Promise<number[]> {
    const { start } = this.#settings;
    const slot = start.indexOf("language");
    this.#cached = [];
    const [, spoken] = await Promise.all([
      this.#steps.encode(source),
      language ?? (slot < 0 ? 0 : this.#detectLanguage(start.slice(0, slot) as number[], check)),
    ]);
    return start.map((token) => (token === "language" ? spoken : token));
  }

  async #detectLanguage(before: number[], check: () => void): Promise<number> {
    const token = await this.#steps.next(before, 0, { ...GREEDY, banned: this.#banned.allButLanguages });
    check();
    this.#cached = before;
    return token;
  }

  /** Keeps the part of the cache that `tokens` start with. Their last is always run, as it gives the logits. */
  #rewind(tokens: readonly number[]): number {
    const differs = (token: number, position: number) =>
      position === tokens.length - 1 || token !== this.#cached[position];
    this.#cached = tokens.slice(0, this.#steps.rewind(tokens.findIndex(differs), this.context));
    return this.#cached.length;
  }

  async *#continue(tokens: readonly number[], count: number, choice: (draw: number) => Choice, check: () => void) {
    const [steps, cached] = [this.#steps, this.#cached];
    while (tokens.length - cached.length > steps.chunk) {
      const chunk = tokens.slice(cached.length, cached.length + steps.chunk);
      await steps.fill(chunk, cached.length);
      check();
      cached.push(...chunk);
    }
    let fed = tokens.slice(cached.length);
    const queue = [handled(steps.next(fed, cached.length, choice(0)))];
    for (let draw = 0; draw < count; draw++) {
      const ahead = Math.min(draw + AHEAD[this.adapter.software ? "software" : "hardware"], count);
      for (let next = draw + queue.length; next < ahead; next++)
        queue.push(handled(steps.next(undefined, tokens.length + next - 1, choice(next))));
      const token = await (queue.shift() as Promise<number>);
      check();
      cached.push(...fed);
      fed = [token];
      yield token;
      if (queue.length) check();
    }
  }
}
