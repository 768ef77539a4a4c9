// Walking and rebuilding expressions.
import { type Expr, int, load, toInt, withArgs } from "./expr.js";
import type { Int, Var } from "./int.js";
import * as I from "./int.js";
import type { Tensor } from "./tensor.js";

export type Load = Expr & { def: { kind: "load"; tensor: Tensor; index: readonly Int[] } };
export type Reduction = Expr & { def: { kind: "reduce" } };

export const isLoad = (x: Expr): x is Load => x.def.kind === "load";
export const isReduction = (x: Expr): x is Reduction => x.def.kind === "reduce";

/** Every distinct node under the roots, those in indices too, not looking inside nodes that `enter` declines. */
export function nodesOf(roots: readonly Expr[], enter: (x: Expr) => boolean = () => true): Expr[] {
  const found = new Set(roots);
  for (const x of found) {
    if (!enter(x)) continue;
    for (const child of x.args) found.add(child);
    for (const child of x.indirect) found.add(child);
  }
  return [...found];
}

export const loadsOf = (...roots: Expr[]): Load[] => nodesOf(roots).filter(isLoad);

type Replace = (x: Expr, rebuild: (x: Expr) => Expr) => Expr | undefined;

/** A memoized function that rebuilds expressions. Where `replace` gives no answer, the node's parts are rebuilt. */
export function rewriter(replace: Replace, replaceAtom?: (atom: I.Atom) => Int | undefined): (x: Expr) => Expr {
  const done = new Map<Expr, Expr>();
  const atoms = new Map<I.Atom, Int>();
  const onAtom = (atom: I.Atom): Int | undefined =>
    replaceAtom?.(atom) ?? (atom.kind === "value" ? toInt(rebuild(atom.expr), atom.lo, atom.hi) : undefined);
  const onInt = (x: Int): Int => (replaceAtom || I.isIndirect(x) ? I.mapAtoms(x, onAtom, atoms) : x);
  const onParts = (x: Expr): Expr => {
    if (x.def.kind === "int") {
      // In a lane past the end of a tensor, the value may not fit. It wraps, as it would on the GPU.
      const value = onInt(x.def.value);
      return int(typeof value === "number" ? value | 0 : value);
    }
    if (x.def.kind === "load") return load(x.def.tensor, x.def.index.map(onInt));
    return withArgs(x, x.args.map(rebuild));
  };
  const rebuild = (x: Expr): Expr => {
    let result = done.get(x);
    if (!result) {
      result = replace(x, rebuild) ?? onParts(x);
      done.set(x, result);
    }
    return result;
  };
  return rebuild;
}

export type Bindings = ReadonlyMap<Var, Int>;

export const bind = (vars: readonly Var[], values: readonly Int[]): Map<Var, Int> =>
  new Map(vars.map((v, i) => [v, values[i]]));

/** A function that gives variables their values. */
export function substituter(bindings: Bindings): (x: Expr) => Expr {
  const untouched = (free: readonly Var[]): boolean => !free.some((v) => bindings.has(v));
  return rewriter(
    (x) => (untouched(x.free) ? x : undefined),
    (atom) => (untouched(atom.free) ? I.ofAtom(atom) : bindings.get(atom as Var)),
  );
}

export const substitute = (x: Expr, bindings: Bindings): Expr => substituter(bindings)(x);

/** An index after a rewriter. */
export const intOf = (rebuild: (x: Expr) => Expr, x: Int): Int => toInt(rebuild(int(x)), I.lowest(x), I.highest(x));

export const extentOf = (vars: readonly Var[]): Int => I.product(vars.map((v) => v.extent));

/** The variables' values at a row-major position among all their combinations. */
export const bindFlat = (vars: readonly Var[], flat: Int): Map<Var, Int> =>
  bind(
    vars,
    I.unravel(
      flat,
      vars.map((v) => v.extent),
    ),
  );
