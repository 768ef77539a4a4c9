// Decisions that depend on a run's sizes. Each is taken for the run being compiled and recorded as a guard:
// a later run reuses the plan only if every guard gives the same answer.
import { WebPteError } from "../errors.js";
import type { Int } from "./int.js";
import * as I from "./int.js";

export interface Guard {
  value: Int;
  test: "zero" | "negative";
  answer: boolean;
}

let recorded = new Map<string, Guard>();

export function collectGuards<T>(decide: () => T): [T, Guard[]] {
  recorded = new Map();
  return [decide(), [...recorded.values()]];
}

const passes = (test: Guard["test"], value: number): boolean => (test === "zero" ? value === 0 : value < 0);

export const guardsHold = (guards: readonly Guard[], unknowns: readonly number[]): boolean =>
  guards.every(({ value, test, answer }) => passes(test, I.valueIn(value, unknowns)) === answer);

function guard(value: Int, test: Guard["test"]): boolean {
  const answer = passes(test, I.hint(value));
  if (typeof value !== "number") recorded.set(`${test}${value.id}`, { value, test, answer });
  return answer;
}

export function isEqual(a: Int, b: Int): boolean {
  const gap = I.sub(a, b);
  return I.lowest(gap) <= 0 && I.highest(gap) >= 0 && guard(gap, "zero");
}

export function isLess(a: Int, b: Int): boolean {
  const gap = I.sub(a, b);
  return I.highest(gap) < 0 || (I.lowest(gap) < 0 && guard(gap, "negative"));
}

/** Whether `0 <= index < size` for every value of the index's variables. */
export const isAlwaysWithin = (index: Int, size: Int): boolean =>
  !I.isIndirect(index) && !isLess(I.bound(index, false), 0) && isLess(I.bound(index, true), size);

/** The size as a plain number. Where it varies, each new value costs a compilation. */
export function concrete(x: Int): number {
  isEqual(x, I.hint(x));
  return I.hint(x);
}

/** Rejects the run unless an op's precondition holds. */
export function demand(condition: unknown, problem: string | (() => string)): asserts condition {
  if (!condition) throw new WebPteError("bad-input", typeof problem === "string" ? problem : problem());
}

export const showShape = (shape: readonly Int[]): string => `[${shape.map(I.hint).join(", ")}]`;

/** What the guards prove about single unknowns: that two inputs have one length, or that a size is fixed. */
export function impliedEqualities(guards: readonly Guard[]): Map<I.Atom, Int> {
  const equal = new Map<I.Atom, Int>();
  for (const { value, test, answer } of guards) {
    if (test !== "zero" || !answer) continue;
    const terms = I.termsOf(value);
    const [first, second] = terms;
    const sizes = first.atoms.every((atom) => atom.kind === "unknown" && atom.lo >= 0);
    if (sizes && terms.length === 2 && second.atoms.length === 0 && second.coefficient === -first.coefficient) {
      for (const atom of first.atoms) equal.set(atom, 1);
      continue;
    }
    // Solving for the newest unknown alone keeps the replacements free of cycles.
    const unknowns = [...I.atomsOf(value)].filter((atom) => atom.kind === "unknown");
    const newest = unknowns.reduce((a, b) => (a.slot > b.slot ? a : b));
    const linear = terms.find((term) => term.atoms.length === 1 && term.atoms[0] === newest);
    if (!linear) continue;
    const rest = I.sub(I.mul(I.ofAtom(newest), linear.coefficient), value);
    if (!I.atomsOf(rest).has(newest) && I.isMultiple(rest, linear.coefficient))
      equal.set(newest, I.div(I.mul(rest, Math.sign(linear.coefficient)), Math.abs(linear.coefficient)));
  }
  return equal;
}
