// The numbers that a plan takes from each run: sizes, scalar inputs, and values read back from the GPU.
import { HostFloat, INT_MAX } from "./expr.js";
import { isEqual } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import type { Scalar } from "./op.js";

/** What the host knows of a run. */
export interface RunFacts {
  /** A scalar input has no shape and one element. An input that is on the GPU has no data. */
  inputs: readonly { shape: readonly number[]; data?: ArrayLike<number> }[];
  /** The values read back so far. */
  readBack: readonly number[];
  seed: number;
}

export type Finder = (facts: RunFacts, earlier: readonly number[]) => number;

export interface Slot {
  find: Finder;
  lo: number;
  hi: number;
}

/** The run's unknowns, unless one is outside the range that the plan was compiled for. */
export function findUnknowns(slots: readonly Slot[], facts: RunFacts): number[] | undefined {
  const values: number[] = [];
  for (const { find, lo, hi } of slots) {
    const value = find(facts, values);
    if (value < lo || value > hi) return undefined;
    values.push(value);
  }
  return values;
}

export const scalarIn = (x: Scalar, unknowns: readonly number[]): number =>
  x instanceof HostFloat ? unknowns[x.slot] : typeof x === "boolean" ? +x : I.valueIn(x, unknowns);

/** An integer of unknown range is compiled for values up to this, or else up to twice its first value. */
const USUAL_RANGE = 2 ** 17;

export class Unknowns {
  readonly slots: Slot[] = [];
  readonly atoms: I.Unknown[] = [];
  private readonly hints: number[] = [];
  private readonly sizes: Int[] = [];

  /** `earlier` is a first trace of the same run, with what its guards proved equal. */
  constructor(
    private readonly facts: RunFacts,
    private readonly earlier?: { atoms: readonly I.Unknown[]; equal: ReadonlyMap<I.Atom, Int> },
  ) {}

  private add(find: Finder, lo: number, hi: number): number {
    this.hints.push(find(this.facts, this.hints));
    return this.slots.push({ find, lo, hi }) - 1;
  }

  int(find: Finder, lo: number, hi: number): Int {
    const slot = this.add(find, lo, hi);
    const atom = I.newUnknown(slot, this.hints[slot], lo, hi);
    this.atoms[slot] = atom;
    return lo === hi ? lo : I.ofAtom(atom);
  }

  /** An input's size, in the simplest terms that a first trace found for it. */
  size(find: Finder, bound: number): Int {
    const own = this.int(find, 1, bound);
    const slot = this.slots.length - 1;
    const same = this.earlier?.equal.get(this.earlier.atoms[slot]);
    if (same !== undefined) {
      const simpler = I.mapAtoms(same, (atom) => (atom.kind === "unknown" ? this.sizes[atom.slot] : undefined));
      isEqual(own, simpler);
      this.sizes[slot] = simpler;
    } else this.sizes[slot] = own;
    return this.sizes[slot];
  }

  scalar(type: "int" | "float" | "bool", find: Finder, limit?: number): Scalar {
    if (type === "float") return new HostFloat(this.add(find, -Infinity, Infinity));
    if (type === "bool") return this.int(find, 0, 1);
    const value = find(this.facts, this.hints);
    const reach = Math.max(Math.min(limit ?? Math.max(USUAL_RANGE, 2 * Math.abs(value)), INT_MAX), Math.abs(value));
    return value < 0 ? this.int(find, -reach, -1) : this.int(find, 0, reach);
  }
}
