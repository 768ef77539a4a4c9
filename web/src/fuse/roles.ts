// Sorts a kernel's variables by which side of a product depends on them: that makes them M, N or batch.
import type { Expr } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { extentOf, isReduction, nodesOf, type Reduction, substitute } from "../lower/rewrite.js";

/** The two factors of a sum of products, or the score and the value of an attention. */
export function sidesOf(x: Expr): readonly Expr[] | undefined {
  if (!isReduction(x) || x.type !== "f32") return undefined;
  const [body] = x.args;
  const isProduct = x.def.reducer === "add" && body.is("mul") && body.args[0] !== body.args[1];
  return isProduct || body.is("weigh") ? body.args : undefined;
}

export const isAttention = (x: Expr): boolean => isReduction(x) && x.args[0].is("weigh");

export interface Roles {
  /** Variables that were cut in two, as a channel is into its group and its place in the group. */
  splits: Map<Var, Int>;
  batch: Var[];
  left: Var[];
  right: Var[];
}

/** The divisors `d` of every `(v + ...) / d` in an expression's indices. */
function divisorsOf(v: Var, x: Expr): number[] {
  const ints = nodesOf([x]).flatMap((node) => node.ints);
  const atoms = ints.flatMap((index) => [...I.atomsOf(index)]);
  return atoms.flatMap((atom) =>
    atom.kind === "div" && I.freeVars(atom.a).includes(v) && typeof atom.b === "number" ? [atom.b] : [],
  );
}

/** `vars` are the kernel's, outermost first, and each role keeps that order. */
export function rolesOf(vars: readonly Var[], sum: Reduction): Roles {
  const roles: Roles = { splits: new Map(), batch: [], left: [], right: [] };
  const place = (v: Var, [left, right]: readonly Expr[]): Var[] => {
    const [inLeft, inRight] = [left.free.includes(v), right.free.includes(v)];
    // Queries share their keys as well as their values.
    const inKeys = isAttention(sum) && dotOf(left, sum.def.vars[0])?.key.free.includes(v);
    return inLeft === inRight || inKeys ? roles.batch : inLeft ? roles.left : roles.right;
  };
  const sides = sidesOf(sum) as Expr[];
  const split = (v: Var): boolean =>
    sides
      .flatMap((side) => divisorsOf(v, side))
      .some((d) => {
        if (!I.isMultiple(v.extent, d) || v.extent === d) return false;
        const [high, low] = [I.newVar(I.div(v.extent, d)), I.newVar(d)];
        const joined = I.add(I.mul(I.ofAtom(high), d), I.ofAtom(low));
        const after = sides.map((side) => substitute(side, new Map([[v, joined]])));
        if ([high, low].every((part) => place(part, after) === roles.batch)) return false;
        roles.splits.set(v, joined);
        for (const part of [high, low]) place(part, after).push(part);
        return true;
      });
  for (const v of vars) if (place(v, sides) !== roles.batch || !split(v)) place(v, sides).push(v);
  return roles;
}

export const sizeOf = (vars: readonly Var[]): number => I.hint(extentOf(vars));

/** The one query-key product inside a score. */
export function dotOf(score: Expr, position: Var): { dot: Reduction; query: Expr; key: Expr } | undefined {
  const [dot, another] = nodesOf([score]).filter(isReduction);
  const sides = dot && !another && dot.def.vars.length === 1 ? sidesOf(dot) : undefined;
  const query = sides?.find((side) => !side.free.includes(position));
  const key = sides?.find((side) => side.free.includes(position));
  return query && key && !isAttention(dot) ? { dot, query, key } : undefined;
}

const MANY_ROWS = 1024;

/** Whether tiles would reuse anything. A depthwise convolution or a dot product is better off as a plain reduction. */
export function isTiled(vars: readonly Var[], sum: Expr): sum is Reduction {
  if (!sidesOf(sum) || !isReduction(sum)) return false;
  if (isAttention(sum)) return true;
  const { left, right } = rolesOf(vars, sum);
  // A network's last layer often has two or three channels. With many rows, the spare columns are a lesser waste.
  const isWide = sizeOf(right) >= 4 || (sizeOf(right) >= 2 && sizeOf(left) >= MANY_ROWS);
  return isWide && sizeOf(sum.def.vars) >= 3;
}
