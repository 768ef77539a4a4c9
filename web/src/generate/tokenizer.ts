// Hugging Face's tokenizers and chat templates, with our errors.
import { Template } from "@huggingface/jinja";
import { Tokenizer as Rules } from "@huggingface/tokenizers";
import { WebPteError } from "../errors.js";
import { demand, idsOf } from "./checks.js";
import type { Files } from "./files.js";
import type { Message } from "./types.js";

type Config = Record<string, unknown>;

export class Tokenizer {
  readonly #rules: Rules;
  readonly #config: Config;
  #template?: Template;

  /** @internal */
  constructor(rules: object, config: Config) {
    try {
      this.#rules = new Rules(rules, config);
    } catch (cause) {
      throw new WebPteError("bad-file", `tokenizer.json can't be used: ${(cause as Error).message}`, { cause });
    }
    this.#config = config;
  }

  /** With the special tokens that the model expects around a text. */
  encode(text: string): number[] {
    demand(typeof text === "string", "encode takes one string.");
    return this.#rules.encode(text).ids;
  }

  /** A conversation in the model's chat template, up to where the assistant's next message starts. */
  encodeChat(messages: readonly Message[]): number[] {
    demand(Array.isArray(messages), "A conversation must be a list of { role, content }.");
    // A template would write anything else into the prompt as JSON, or leave it out.
    const stray = messages.findIndex((each) => typeof each?.role !== "string" || typeof each.content !== "string");
    demand(stray < 0, `Message ${stray} must be { role, content }, both of them strings.`);
    const source = this.#config.chat_template;
    demand(typeof source === "string", "The model has no chat template: give a string.");
    const names = Object.keys(this.#config).filter((key) => key.endsWith("_token"));
    const tokens = Object.fromEntries(names.map((name) => [name, this.#special(name)]));
    try {
      this.#template ??= new Template(source);
      const text = this.#template.render({ ...tokens, messages, add_generation_prompt: true });
      return this.#rules.encode(text, { add_special_tokens: false }).ids;
    } catch (cause) {
      throw new WebPteError("bad-input", `The chat template failed: ${(cause as Error).message}`, { cause });
    }
  }

  /** Without special tokens. A model may have more tokens than its tokenizer, and those have no text. */
  decode(tokens: ArrayLike<number> | ArrayLike<bigint>): string {
    const ids = idsOf(tokens);
    demand(ids, "decode takes one list of token ids.");
    const known = ids.filter((token) => this.#rules.id_to_token(token) !== undefined);
    const options = { skip_special_tokens: true, clean_up_tokenization_spaces: false };
    return known.length ? this.#rules.decode(known, options) : "";
  }

  /** @internal */
  get endToken(): number | undefined {
    return this.#rules.token_to_id(this.#special("eos_token") ?? "");
  }

  #special(name: string): string | undefined {
    const token = this.#config[name];
    return Object(token).content ?? token ?? undefined;
  }
}

/** @internal */
export async function readTokenizer(files: Files): Promise<Tokenizer | undefined> {
  const [rules, config] = await Promise.all([
    files.json("tokenizer.json"),
    files.json<Config>("tokenizer_config.json"),
  ]);
  return rules && new Tokenizer(rules, config ?? {});
}

/** @internal Gives the text that each further token adds. That depends on the token before, as spaces do. */
export function textStream(tokenizer: Tokenizer, before: readonly number[]): (token: number) => string {
  let [told, waiting, given] = [before, [] as number[], 0];
  return (token) => {
    waiting.push(token);
    const text = tokenizer.decode([...told, ...waiting]).slice(tokenizer.decode(told).length);
    // A token may hold whole characters and then the start of another, which no token may follow.
    const fresh = text.replace(/\ufffd+$/, "").slice(given);
    given += fresh.length;
    if (text && !text.endsWith("\ufffd")) [told, waiting, given] = [waiting, [], 0];
    return fresh;
  };
}
