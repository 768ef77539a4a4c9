// The shapes of what crosses the generator's public interface.
import type { FileSource } from "../types.js";

/** The URL of a folder that `webpte export` wrote, or files by their names in such a folder. */
export type Folder = string | URL | Readonly<Record<string, FileSource>>;

export type Task = "decoder" | "text-to-text" | "speech-to-text";

export interface Message {
  role: string;
  content: string;
}

export interface Speech {
  /** Mono samples from -1 to 1, at the generator's `sampleRate`. */
  audio: ArrayLike<number>;
  /** A code such as "en". By default the model detects it. */
  language?: string;
}

/** Text to continue or transform, a whole conversation, token ids, or speech. */
export type Prompt = string | readonly Message[] | ArrayLike<number> | ArrayLike<bigint> | Speech;

export interface GenerateOptions {
  /** By default there is no limit but the context. */
  maxTokens?: number;
  /** 0, the default, takes the likeliest token. */
  temperature?: number;
  /** Draws from this many of the likeliest tokens. */
  topK?: number;
  /** Draws from the fewest tokens that hold this share of the probability that `topK` left. */
  topP?: number;
  /** An integer that makes the draws repeatable. */
  seed?: number;
  /** The tokens that end the text, in place of the model's own. They aren't yielded. */
  stopTokens?: readonly number[];
  signal?: AbortSignal;
}

export interface Piece {
  token: number;
  /** What the token adds: nothing in the middle of a character, or without a tokenizer. */
  text: string;
}

export interface Stats {
  promptTokens: number;
  /** How many of the prompt's tokens the cache held already. */
  reusedTokens: number;
  tokens: number;
  /** From the call to the first token. */
  prefillMs: number;
  /** From the first token to the last. */
  decodeMs: number;
  /** "aborted" stands until a stop token or `maxTokens` ends the text. */
  finish: "stop" | "length" | "aborted";
}
