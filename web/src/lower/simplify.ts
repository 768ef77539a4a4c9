// Local rewrites that are applied as expressions are built. None changes a result, for inf and NaN either,
// but for the sign of a zero, which WGSL may ignore anyway.
import { asInt, constant, type Expr, INT_MAX, INT_MIN, int, op, type Type } from "./expr.js";
import * as I from "./int.js";

const FOLD: Record<string, (a: number, b: number) => number | boolean> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  neg: (a) => -a,
  max: Math.max,
  min: Math.min,
  eq: (a, b) => a === b,
  lt: (a, b) => a < b,
  le: (a, b) => a <= b,
  f32: (a) => a,
  i32: Math.trunc,
};
const FOLD_FLOAT: typeof FOLD = { div: (a, b) => a / b, quotient: (a, b) => a / b, sqrt: Math.sqrt };
const modulo = (a: I.Int, size: I.Int) =>
  I.lowest(a) >= 0 && I.lowest(size) > 0 && I.freeVars(size).length === 0 ? I.mod(a, size) : undefined;
/** What is worked out on indices stays an index, so a pad or a roll that exports as a gather becomes a view. */
const ON_INDICES: Record<string, (a: I.Int, b: I.Int) => I.Int | undefined> = {
  add: I.add,
  sub: I.sub,
  mul: I.mul,
  max: I.max,
  min: I.min,
  fmod: modulo,
  remainder: modulo,
};

const fits = (x: I.Int): boolean => I.lowest(x) >= INT_MIN && I.highest(x) <= INT_MAX;

/** A power of two that float32 holds, as it does the inverse. */
export const hasExactReciprocal = (x = 0): boolean => Number.isInteger(Math.log2(x)) && Math.abs(Math.log2(x)) < 126;

function simplifyIndices(name: string, a: I.Int, b: I.Int): Expr | undefined {
  const arithmetic = ON_INDICES[name.replace(/_fits$/, "")]?.(a, b);
  if (arithmetic !== undefined && fits(arithmetic)) return name in ON_INDICES ? int(arithmetic) : constant(1, "bool");
  if (name !== "lt" && name !== "le" && name !== "eq") return undefined;
  const [below, above] = [I.alwaysAtMost(I.add(a, 1), b), I.alwaysAtMost(I.add(b, 1), a)];
  if (name === "eq") return a === b || below || above ? constant(+(a === b), "bool") : undefined;
  if (name === "le") return fits(I.add(b, 1)) ? int(a).lt(int(I.add(b, 1))) : undefined;
  return below || I.alwaysAtMost(b, a) ? constant(+below, "bool") : canonicalLess(a, b);
}

/** `a < b` against a number, without a common factor: then the four lanes of a vector share one condition. */
function canonicalLess(a: I.Int, b: I.Int): Expr | undefined {
  const gap = I.sub(a, b);
  const varying = I.sub(gap, I.constantTerm(gap));
  const factor = I.commonFactor(varying);
  const [left, right] = [I.divideExactly(varying, factor), Math.ceil(-I.constantTerm(gap) / factor)];
  return (left === a && right === b) || !fits(left) || !fits(right) ? undefined : int(left).lt(right);
}

function simplifyLogic(name: string, a: Expr, b: Expr): Expr | undefined {
  if (name === "not" && a.is("not")) return a.args[0];
  if (name === "not") return a.constant === undefined ? undefined : constant(1 - a.constant, "bool");
  if (name === "lt" || name === "le") return op(name, "bool", [a.to("i32"), b.to("i32")]);
  if (name === "xor") return a.ne(b);
  if (name !== "and" && name !== "or") return undefined;
  const [known, other] = a.constant === undefined ? [b, a] : [a, b];
  if (known.constant === undefined) return undefined;
  return known.constant === +(name === "and") ? other : known;
}

/** A simpler expression for `name(...args)`, if there is one. */
export function simplify(name: string, type: Type, args: readonly Expr[]): Expr | undefined {
  const [a, b, c] = args;
  if (name === "select" || name === "mask") {
    if (a.constant !== undefined) return a.constant ? b : c;
    if (name === "mask" && b.is("mask") && b.args[2] === c && !b.args[0].checks)
      return a.and(b.args[0]).mask(b.args[1], c);
    return b === c ? b : undefined;
  }
  const fold = FOLD[name] ?? (type === "f32" ? FOLD_FLOAT[name] : undefined);
  if (fold && args.every((arg) => arg.constant !== undefined)) {
    const value = +fold(a.constant as number, b?.constant as number);
    if (type !== "i32" || fits(value)) return constant(value, type);
  }
  if (a.type === "bool") return simplifyLogic(name, a, b);
  if (name.startsWith("round_") && a.constant !== undefined && 1 / a.constant === 0) return a;
  if (!b) return undefined;
  if (name === "eq" && b.constant === 0 && a.is(a.type) && a.args[0].type === "bool") return a.args[0].not();
  const [i, j] = [asInt(a), asInt(b)];
  const onIndices = i !== undefined && j !== undefined ? simplifyIndices(name, i, j) : undefined;
  if (onIndices) return onIndices;
  if ((name === "add" || name === "sub") && b.constant === 0) return a;
  if ((name === "mul" || name === "div" || name === "quotient") && b.constant === 1) return a;
  if (name === "quotient" && hasExactReciprocal(b.constant)) return a.mul(1 / (b.constant as number));
  if ((name === "add" && a.constant === 0) || (name === "mul" && a.constant === 1)) return b;
  if ((name === "max" && b.constant === -Infinity) || (name === "min" && b.constant === Infinity)) return a;
  return undefined;
}
