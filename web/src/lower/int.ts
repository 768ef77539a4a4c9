// Sizes and indices: integer polynomials that simplify by their known ranges. Division rounds down, as in Python.
import type { Expr } from "./expr.js";
import { intern, nextId } from "./intern.js";

export type Int = number | Poly;

interface Node {
  id: number;
  lo: number;
  hi: number;
  /** The loop variables that it depends on. */
  free: readonly Var[];
  /** Whether it depends on a value that the GPU computes. */
  indirect: boolean;
  /** An atom as a polynomial. */
  alone?: Int;
}

/** A loop variable, from 0 up to `extent`. */
export interface Var extends Node {
  kind: "var";
  extent: Int;
}

/** A number that the host knows before each run, such as an input's length. */
export interface Unknown extends Node {
  kind: "unknown";
  slot: number;
  /** Its value in the run that is being compiled. */
  hint: number;
}

type BinaryKind = "div" | "mod" | "min" | "max";
export type Atom =
  Var | Unknown | (Node & ({ kind: BinaryKind; a: Int; b: Int; nesting: number } | { kind: "value"; expr: Expr }));

export interface Term {
  coefficient: number;
  atoms: readonly Atom[];
}

export interface Poly extends Node {
  terms: readonly Term[];
  mul?: Map<Int, Int>;
  div?: Map<Int, Int>;
  mod?: Map<Int, Int>;
}

export const NONE: readonly never[] = [];

export function union(a: readonly Var[], b: readonly Var[]): readonly Var[] {
  if (a.length === 0 || a === b) return b;
  let all = a;
  for (const v of b) if (!a.includes(v)) all = [...all, v];
  return all;
}

export const lowest = (x: Int): number => (typeof x === "number" ? x : x.lo);
export const highest = (x: Int): number => (typeof x === "number" ? x : x.hi);
export const freeVars = (x: Int): readonly Var[] => (typeof x === "number" ? NONE : x.free);
export const isIndirect = (x: Int): boolean => typeof x !== "number" && x.indirect;
export const keyOf = (x: Int): string => (typeof x === "number" ? `${x}` : `#${x.id}`);
export const termsOf = (x: Int): readonly Term[] =>
  typeof x !== "number" ? x.terms : x === 0 ? [] : [{ coefficient: x, atoms: [] }];

/** The atom that `x` consists of, if it is nothing more. */
export function soleAtom(x: Int): Atom | undefined {
  const term = typeof x !== "number" && x.terms.length === 1 ? x.terms[0] : undefined;
  return term?.coefficient === 1 && term.atoms.length === 1 ? term.atoms[0] : undefined;
}

export function ofAtom(atom: Atom): Int {
  atom.alone ??= polynomial([{ coefficient: 1, atoms: [atom] }]);
  return atom.alone;
}

function termRange({ coefficient, atoms }: Term): [number, number] {
  let lo = coefficient;
  let hi = coefficient;
  for (const atom of atoms) {
    const least = Math.min(lo * atom.lo, lo * atom.hi, hi * atom.lo, hi * atom.hi);
    hi = Math.max(lo * atom.lo, lo * atom.hi, hi * atom.lo, hi * atom.hi);
    lo = least;
  }
  return [lo, hi];
}

/** Higher degrees first, then older atoms: a monomial order, which long division needs. */
function byMonomial(a: Term, b: Term): number {
  if (a.atoms.length !== b.atoms.length) return b.atoms.length - a.atoms.length;
  for (let i = 0; i < a.atoms.length; i++) if (a.atoms[i] !== b.atoms[i]) return a.atoms[i].id - b.atoms[i].id;
  return 0;
}

function polynomial(unsorted: Term[]): Int {
  const merged: Term[] = [];
  for (const term of unsorted.sort(byMonomial)) {
    const last = merged.at(-1);
    if (!last || byMonomial(last, term) !== 0) merged.push(term);
    else merged[merged.length - 1] = { coefficient: last.coefficient + term.coefficient, atoms: term.atoms };
  }
  const terms = merged.filter((term) => term.coefficient !== 0);
  if (terms.length === 0) return 0;
  if (terms[0].atoms.length === 0) return terms[0].coefficient;
  let key = "";
  for (const term of terms) {
    key += `+${term.coefficient}`;
    for (const atom of term.atoms) key += `*${atom.id}`;
  }
  return intern(key, (id) => {
    const poly: Poly = {
      id,
      terms,
      lo: 0,
      hi: 0,
      free: NONE,
      indirect: false,
      mul: undefined,
      div: undefined,
      mod: undefined,
    };
    for (const term of terms) {
      const [lo, hi] = termRange(term);
      poly.lo += lo;
      poly.hi += hi;
      for (const atom of term.atoms) {
        poly.free = union(poly.free, atom.free);
        poly.indirect ||= atom.indirect;
      }
    }
    return poly;
  });
}

export function newVar(extent: Int): Var {
  const hi = Math.max(highest(extent) - 1, 0);
  const variable: Var = { kind: "var", id: nextId(), extent, lo: 0, hi, free: [], indirect: false };
  variable.free = [variable];
  return variable;
}

export function newUnknown(slot: number, hint: number, lo: number, hi: number): Unknown {
  return { kind: "unknown", id: nextId(), slot, hint, lo, hi, free: [], indirect: false };
}

/** An integer that the GPU computes, as an index. The caller vouches for its range. */
export function ofValue(expr: Expr, lo: number, hi: number): Int {
  const make = (id: number): Atom => ({ kind: "value", id, expr, lo, hi, free: expr.free, indirect: true });
  return ofAtom(intern(`value ${expr.id} ${lo} ${hi}`, make));
}

function binary(kind: BinaryKind, a: Int, b: Int, lo: number, hi: number): Int {
  if (lo === hi) return lo;
  const free = union(freeVars(a), freeVars(b));
  const make = (id: number): Atom => {
    const depth = free.length && 1 + Math.max(nesting(a), nesting(b));
    return { kind, id, a, b, lo, hi, free, indirect: isIndirect(a) || isIndirect(b), nesting: depth };
  };
  return ofAtom(intern(`${kind} ${keyOf(a)} ${keyOf(b)}`, make));
}

export function add(...parts: Int[]): Int {
  let number = 0;
  const polys: Poly[] = [];
  for (const part of parts) {
    if (typeof part === "number") number += part;
    else polys.push(part);
  }
  if (polys.length === 0) return number;
  if (polys.length === 1 && number === 0) return polys[0];
  const terms: Term[] = number ? [{ coefficient: number, atoms: NONE }] : [];
  for (const poly of polys) for (const term of poly.terms) terms.push(term);
  return polynomial(terms);
}

export const sub = (a: Int, b: Int): Int => (a === b ? 0 : add(a, mul(b, -1)));

/** Results are kept on the left operand: the same index meets the same size many times over. */
function memoized(x: Poly, name: "mul" | "div" | "mod", operand: Int, compute: () => Int): Int {
  x[name] ??= new Map();
  let result = x[name].get(operand);
  if (result === undefined) {
    result = compute();
    x[name].set(operand, result);
  }
  return result;
}

export function mul(a: Int, b: Int): Int {
  if (typeof a === "number") return typeof b === "number" ? a * b || 0 : mul(b, a);
  if (b === 0 || b === 1) return b && a;
  const times = (s: Term, t: Term): Term => ({
    coefficient: s.coefficient * t.coefficient,
    atoms: t.atoms.length ? [...s.atoms, ...t.atoms].sort((x, y) => x.id - y.id) : s.atoms,
  });
  return memoized(a, "mul", b, () => {
    const terms: Term[] = [];
    for (const t of termsOf(b)) for (const s of a.terms) terms.push(times(s, t));
    return polynomial(terms);
  });
}

export const product = (factors: readonly Int[]): Int => factors.reduce(mul, 1);

/** A bound on `x` in which no loop variable is left: the largest it can be if `upper`, else the least. */
export function bound(x: Int, upper: boolean): Int {
  if (typeof x === "number" || (x.free.length === 0 && !x.indirect)) return x;
  const atomBound = (atom: Atom, up: boolean): Int => {
    if (atom.free.length === 0 && !atom.indirect) return ofAtom(atom);
    if (atom.kind === "var" && up) return sub(atom.extent, 1);
    if (atom.kind === "mod" && up) return sub(atom.b, 1);
    if (atom.kind === "div") return div(bound(atom.a, up), atom.b);
    if (atom.kind === (up ? "min" : "max")) return bound((atom as { b: Int }).b, up);
    return up ? atom.hi : atom.lo;
  };
  const termBound = (term: Term): Int => {
    const up = upper === term.coefficient > 0;
    const factors = term.atoms.map((atom) => atomBound(atom, up));
    // Bounds multiply only if no factor, and no lower bound of one, can be negative.
    const isSigned = term.atoms.some((atom, i) => atom.lo < 0 || (!up && lowest(factors[i]) < 0));
    return factors.length > 1 && isSigned ? termRange(term)[+upper] : product([term.coefficient, ...factors]);
  };
  return add(...x.terms.map(termBound));
}

/** True only if `a <= b` in every run. */
export function alwaysAtMost(a: Int, b: Int): boolean {
  if (highest(a) <= lowest(b)) return true;
  if (lowest(a) > highest(b)) return false;
  const gap = sub(b, a);
  return lowest(gap) >= 0 || (highest(gap) >= 0 && lowest(bound(gap, false)) >= 0);
}

const alwaysBelow = (x: Int, limit: Int): boolean =>
  (lowest(x) >= 0 && highest(x) < lowest(limit)) || (alwaysAtMost(0, x) && alwaysAtMost(add(x, 1), limit));

function withoutAtoms(atoms: readonly Atom[], removed: readonly Atom[]): Atom[] {
  const rest = [...atoms];
  for (const atom of removed) if (rest.includes(atom)) rest.splice(rest.indexOf(atom), 1);
  return rest;
}

/** Long division: `x = quotient * d + remainder`. */
function divide(x: Int, d: Int): [quotient: Int, remainder: Int] {
  const [lead, ...tail] = termsOf(d);
  const multiples: Term[] = [];
  for (const term of termsOf(x)) {
    const atoms = withoutAtoms(term.atoms, lead.atoms);
    const exact = term.coefficient % lead.coefficient === 0;
    if (atoms.length + lead.atoms.length === term.atoms.length && (exact || term.atoms.length === 0))
      multiples.push({ coefficient: Math.floor(term.coefficient / lead.coefficient), atoms });
  }
  if (multiples.length === 0) return [0, x];
  const quotient = polynomial(multiples);
  const remainder = sub(x, mul(quotient, d));
  if (tail.length === 0 || quotient === 0) return [quotient, remainder];
  const [more, rest] = divide(remainder, d);
  return [add(quotient, more), rest];
}

const gcd = (a: number, b: number): number => (b === 0 ? Math.abs(a) : gcd(b, a % b));

/** Finds a factor of `d` with `x = high * factor + low` and `0 <= low < factor`: the low part can't reach the quotient. */
function splitByFactor(x: Int, d: Int): { high: Int; low: Int; factor: Int; rest: Int } | undefined {
  const divisor = termsOf(d);
  for (const term of termsOf(x)) {
    if (term.atoms.length === 0) continue;
    let { coefficient, atoms } = term;
    for (const other of divisor) {
      coefficient = gcd(coefficient, other.coefficient);
      atoms = withoutAtoms(atoms, withoutAtoms(atoms, other.atoms));
    }
    const factor = polynomial([{ coefficient, atoms }]);
    if (factor === 1 || factor === d) continue;
    const [high, low] = divide(x, factor);
    if (alwaysBelow(low, factor)) return { high, low, factor, rest: divide(d, factor)[0] };
  }
  return undefined;
}

/** `x / d` rounded down. `d` is positive and the same for every thread; where it is zero, nothing runs. */
export function div(x: Int, d: Int): Int {
  if (d === 1 || d === 0) return d && x;
  if (typeof x !== "number") return memoized(x, "div", d, () => simplifiedDiv(x, d));
  return typeof d === "number" ? Math.floor(x / d) : x && simplifiedDiv(x, d);
}

function simplifiedDiv(x: Int, d: Int): Int {
  const [quotient, r] = divide(recombine(x), d);
  if (alwaysBelow(r, d)) return quotient;
  const split = splitByFactor(r, d);
  if (split) return add(quotient, div(split.high, split.rest));
  const inner = soleAtom(r);
  if (inner?.kind === "div") return add(quotient, div(inner.a, mul(inner.b, d)));
  if (inner?.kind === "mod" && divide(inner.b, d)[1] === 0)
    return add(quotient, mod(div(inner.a, d), divide(inner.b, d)[0]));
  const divisors = [Math.max(lowest(d), 1), Math.max(highest(d), 1)];
  const corners = divisors.flatMap((each) => [Math.floor(lowest(r) / each), Math.floor(highest(r) / each)]);
  return add(quotient, binary("div", r, d, Math.min(...corners), Math.max(...corners)));
}

export function mod(x: Int, d: Int): Int {
  if (d === 1 || d === 0) return 0;
  if (typeof x !== "number") return memoized(x, "mod", d, () => simplifiedMod(x, d));
  return typeof d === "number" ? x - Math.floor(x / d) * d : x && simplifiedMod(x, d);
}

function simplifiedMod(x: Int, d: Int): Int {
  const r = divide(recombine(x), d)[1];
  if (alwaysBelow(r, d)) return r;
  const split = splitByFactor(r, d);
  if (split) return add(mul(mod(split.high, split.rest), split.factor), split.low);
  const inner = soleAtom(r);
  if (inner?.kind === "mod" && divide(inner.b, d)[1] === 0) return mod(inner.a, d);
  return binary("mod", r, d, 0, Math.max(highest(d) - 1, 0));
}

export const ceilDiv = (x: Int, d: Int): Int => div(add(x, d, -1), d);
export const isMultiple = (x: Int, factor: number): boolean => termsOf(x).every((t) => t.coefficient % factor === 0);

export const divideExactly = (x: Int, factor: number): Int =>
  polynomial(termsOf(x).map(({ coefficient, atoms }) => ({ coefficient: coefficient / factor, atoms })));

export const constantTerm = (x: Int): number => termsOf(x).find((term) => term.atoms.length === 0)?.coefficient ?? 0;

/** The largest number that divides every coefficient. */
export const commonFactor = (x: Int): number => termsOf(x).reduce((factor, t) => gcd(factor, t.coefficient), 0);

export function min(a: Int, b: Int): Int {
  if (alwaysAtMost(a, b)) return a;
  if (alwaysAtMost(b, a)) return b;
  return binary("min", a, b, Math.min(lowest(a), lowest(b)), Math.min(highest(a), highest(b)));
}

export function max(a: Int, b: Int): Int {
  if (alwaysAtMost(b, a)) return a;
  if (alwaysAtMost(a, b)) return b;
  return binary("max", a, b, Math.max(lowest(a), lowest(b)), Math.max(highest(a), highest(b)));
}

const divisions = (x: Int): number =>
  termsOf(x).filter((term) => term.atoms.some((a) => (a.kind === "div" || a.kind === "mod") && a.free.length)).length;

/** Turns `(x / d) * d + x % d` back into `x`, which undoes a reshape and its inverse. */
export function recombine(x: Int): Int {
  const before = typeof x === "number" || x.terms.length < 2 ? 0 : divisions(x);
  if (before < 2) return x;
  for (const term of termsOf(x)) {
    const atom = term.atoms.find((each) => each.kind === "mod" && each.free.length > 0);
    if (atom?.kind !== "mod") continue;
    const scale = polynomial([{ coefficient: term.coefficient, atoms: withoutAtoms(term.atoms, [atom]) }]);
    const whole = sub(atom.a, mul(div(atom.a, atom.b), atom.b));
    const candidate = add(x, mul(scale, sub(whole, ofAtom(atom))));
    if (divisions(candidate) < before) return recombine(candidate);
  }
  return x;
}

const BINARY = { div, mod, min, max };

/** Rebuilds `x` with each atom that `replace` answers for replaced; `replace` is asked from the outside in. */
export function mapAtoms(x: Int, replace: (atom: Atom) => Int | undefined, done = new Map<Atom, Int>()): Int {
  if (typeof x === "number") return x;
  const mapAtom = (atom: Atom): Int => {
    let result = done.get(atom) ?? replace(atom);
    if (result === undefined && "a" in atom)
      result = BINARY[atom.kind](mapAtoms(atom.a, replace, done), mapAtoms(atom.b, replace, done));
    result ??= ofAtom(atom);
    done.set(atom, result);
    return result;
  };
  const sole = soleAtom(x);
  if (sole) return mapAtom(sole);
  return add(...x.terms.map((term) => term.atoms.reduce<Int>((p, atom) => mul(p, mapAtom(atom)), term.coefficient)));
}

/** Every atom in `x`, at any depth. */
export function atomsOf(x: Int, found = new Set<Atom>()): Set<Atom> {
  for (const atom of termsOf(x).flatMap((term) => term.atoms)) {
    if (found.has(atom)) continue;
    found.add(atom);
    if ("a" in atom) atomsOf(atom.b, atomsOf(atom.a, found));
  }
  return found;
}

/** How deep the divisions and extremes of loop variables nest in `x`. */
export const nesting = (x: Int): number =>
  Math.max(0, ...termsOf(x).flatMap(({ atoms }) => atoms.map((atom) => ("a" in atom ? atom.nesting : 0))));

const isUnknown = (atom: Atom): boolean =>
  atom.kind === "unknown" || ("a" in atom && (usesUnknowns(atom.a) || usesUnknowns(atom.b)));

export const usesUnknowns = (x: Int): boolean =>
  typeof x !== "number" && x.terms.some((term) => term.atoms.some(isUnknown));

/** The value of `x`, given those of its variables, unknowns and computed values. */
export function evaluate(x: Int, leaf: (atom: Atom) => number): number {
  if (typeof x === "number") return x;
  let sum = 0;
  for (const term of x.terms) {
    let value = term.coefficient;
    for (const atom of term.atoms)
      value *= "a" in atom ? (BINARY[atom.kind](evaluate(atom.a, leaf), evaluate(atom.b, leaf)) as number) : leaf(atom);
    sum += value;
  }
  return sum;
}

/** The value of a size in the run whose unknowns are given. */
export const valueIn = (x: Int, unknowns: readonly number[]): number =>
  evaluate(x, (atom) => unknowns[(atom as Unknown).slot]);

/** The value of `x` in the run that is being compiled, with loop variables at zero. */
export const hint = (x: Int): number => evaluate(x, (atom) => (atom.kind === "unknown" ? atom.hint : 0));

/** A size to tune for. One that varies between runs may be small in the first by chance. */
export const typical = (size: Int): number => Math.max(Math.min(Math.max(hint(size), 128), highest(size)), 1);

/** The row-major position of `index` in `shape`. */
export function ravel(index: readonly Int[], shape: readonly Int[]): Int {
  const parts: Int[] = [];
  for (let d = index.length - 1, stride: Int = 1; d >= 0; stride = mul(stride, shape[d--]))
    parts.push(mul(index[d], stride));
  return recombine(add(...parts));
}

/** The index at row-major position `flat` in `shape`. */
export function unravel(flat: Int, shape: readonly Int[]): Int[] {
  const index: Int[] = [];
  const outermost = shape.findIndex((size) => size !== 1);
  let rest = flat;
  for (let d = shape.length - 1; d >= 0; d--) {
    index[d] = d === outermost ? rest : mod(rest, shape[d]);
    rest = div(rest, shape[d]);
  }
  return index;
}
