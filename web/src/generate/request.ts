// Checks what a caller gives to `generate`.
import { WebPteError } from "../errors.js";
import { demand, idsOf } from "./checks.js";
import type { Settings } from "./settings.js";
import type { Tokenizer } from "./tokenizer.js";
import type { GenerateOptions, Message, Prompt, Speech } from "./types.js";

const isCount = (value: number) => value === Infinity || (Number.isInteger(value) && value >= 1);
/** Below this, float32 can't divide by it, and a draw is the likeliest token anyway. */
const COLDEST = 1e-20;
/** Decoding and mixing overshoot 1, but not by this much. */
const LOUDEST = 16;

export function checkOptions(options: GenerateOptions, settings: Settings) {
  demand(Object(options) === options, "generate's second argument must be an object of options.");
  const {
    maxTokens = Infinity,
    temperature = 0,
    topK = Infinity,
    topP = 1,
    stopTokens = settings.stopTokens,
    ...rest
  } = options;
  const { seed = Math.floor(Math.random() * 2 ** 32), signal, ...unknown } = rest;
  demand(!Object.keys(unknown).length, `generate has no option ${Object.keys(unknown).join(" or ")}.`);
  demand(!signal || "aborted" in Object(signal), "signal must be an AbortSignal, such as a controller's `signal`.");
  demand(isCount(maxTokens), `maxTokens must be a whole number from 1, not ${maxTokens}.`);
  demand(isCount(topK), `topK must be a whole number from 1, not ${topK}.`);
  demand(Number.isFinite(temperature) && temperature >= 0, `temperature must be a number from 0, not ${temperature}.`);
  demand(Number.isFinite(topP) && topP > 0 && topP <= 1, `topP must be above 0 and at most 1, not ${topP}.`);
  demand(Number.isSafeInteger(seed), `seed must be an integer, not ${seed}.`);
  demand(Array.isArray(stopTokens) && stopTokens.every(Number.isInteger), "stopTokens must be a list of token ids.");
  const isGreedyByDefault = options.temperature === undefined && (topK < Infinity || topP < 1);
  demand(!isGreedyByDefault, "topK and topP limit what is drawn, so they need a temperature, such as 1.");
  const sampling = { temperature: temperature < COLDEST ? 0 : Math.min(temperature, 1 / COLDEST), topK, topP, seed };
  return { maxTokens, stopTokens, signal, sampling };
}

export function tokensOf(prompt: Prompt, tokenizer: Tokenizer | undefined, vocabulary: number): number[] {
  let tokens = idsOf(prompt);
  if (!tokens) {
    const isText = typeof prompt === "string" || (Array.isArray(prompt) && "role" in Object(prompt[0]));
    demand(isText, "The prompt must be a string, a list of { role, content }, or a list of token ids.");
    demand(tokenizer, "The model came without a tokenizer.json, so the prompt must be token ids.");
    tokens = typeof prompt === "string" ? tokenizer.encode(prompt) : tokenizer.encodeChat(prompt as Message[]);
  }
  demand(tokens.length, "The prompt is empty.");
  const stray = tokens.findIndex((token) => !(Number.isInteger(token) && token >= 0 && token < vocabulary));
  demand(stray < 0, `The prompt holds the token ${tokens[stray]}, and the model's are 0 to ${vocabulary - 1}.`);
  return tokens;
}

/** The samples, with silence up to `length`, and the token of the language if one was given. */
export function speechOf(
  prompt: Prompt,
  length: number,
  settings: Settings,
): { source: Float32Array; language?: number } {
  const { languages, sampleRate = 1 } = settings;
  const { audio, language } = Object(prompt) as Speech;
  demand(audio?.length, `The prompt must be { audio }, with mono samples at ${sampleRate} Hz.`);
  if (audio.length > length) {
    const problem = `The audio lasts ${(audio.length / sampleRate).toFixed(1)} s at ${sampleRate} Hz`;
    throw new WebPteError("limit", `${problem}, and the model takes ${length / sampleRate} s. Cut it into pieces.`);
  }
  const isFloats = Array.isArray(audio) || /Float/.test(audio.constructor.name);
  const samples = new Float32Array(length);
  if (isFloats) samples.set(audio);
  const isScaled = samples.every((sample) => Math.abs(sample) <= LOUDEST);
  demand(isFloats && isScaled, "The audio must be floats from -1 to 1. Divide 16-bit samples by 32768.");
  const codes = Object.keys(languages).join(", ");
  const isKnown = language === undefined || (codes ? Object.hasOwn(languages, language) : language === "en");
  demand(isKnown, `The model has no language ${JSON.stringify(language)}. It has: ${codes || "en"}.`);
  return { source: samples, language: language === undefined ? undefined : languages[language] };
}
