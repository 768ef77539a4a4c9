// Pairs a Vulkan blob's inputs and outputs with the arguments of its call.
import type { Budget } from "../format/limits.js";
import { unsupported } from "../format/refusals.js";
import type { Slot } from "./builder.js";

/** A search deeper than this could overflow the stack. */
const MAX_REPAIRED_SLOTS = 1000;

/** For each slot, a position in the blob's inputs followed by its outputs, or -1 if the blob doesn't use it. */
export type Pairing = number[];

/**
 * ExecuTorch 1.5 leaves unused inputs out of a blob's list, and lists an output once however many slots take it.
 * Returns up to two ways in which that could have given these lists.
 */
function pairings(slots: Slot[], shapes: (number[] | undefined)[], inputCount: number, budget: Budget): Pairing[] {
  const found: Pairing[] = [];
  const chosen: Pairing = [];
  const search = (at: number, next: number): void => {
    budget.spend(1);
    if (found.length > 1 || slots.length - at < shapes.length - next) return;
    if (at === slots.length) return void found.push([...chosen]);
    const { shape, readable, writable } = slots[at];
    const choose = (position: number) => {
      const inner = shapes[position];
      if (position >= 0 && inner && shape && `${inner}` !== `${shape}`) return;
      chosen[at] = position;
      search(at + 1, Math.max(next, position + 1));
    };
    if (readable && next <= inputCount) choose(-1);
    if (readable && next < inputCount) choose(next);
    for (let output = inputCount; writable && output <= Math.min(next, shapes.length - 1); output++) {
      budget.spend(1);
      choose(output);
    }
  };
  if (slots.length <= MAX_REPAIRED_SLOTS) search(0, 0);
  return found;
}

/** `shapes` are those of the blob's inputs, then its outputs; a scalar has none. */
export function pairSlots(
  slots: Slot[],
  shapes: (number[] | undefined)[],
  inputCount: number,
  budget: Budget,
): Pairing {
  if (slots.length > shapes.length) {
    const found = pairings(slots, shapes, inputCount, budget);
    if (found.length === 1) return found[0];
    throw unsupported(
      "ExecuTorch's Vulkan exporter dropped an unused input or a repeated output from a blob, and the file doesn't say which",
    );
  }
  if (slots.length < shapes.length || slots.slice(inputCount).some((slot) => !slot.writable)) {
    throw unsupported("ExecuTorch's Vulkan exporter updates a buffer inside a blob, and the file doesn't say which");
  }
  return slots.map((_, position) => position);
}
