// What the generator and the tokenizer both ask of their arguments.
import { WebPteError } from "../errors.js";

export function demand(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new WebPteError("bad-input", problem);
}

/** A list of numbers in any form, such as a model's int64 output, or undefined for anything else. */
export function idsOf(given: unknown): number[] | undefined {
  if (!Array.isArray(given) && !ArrayBuffer.isView(given)) return undefined;
  const items = Array.from(given as ArrayLike<unknown>);
  return items.every((item) => typeof item === "number" || typeof item === "bigint") ? items.map(Number) : undefined;
}
