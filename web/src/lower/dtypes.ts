// PyTorch's dtypes on the GPU's three types: casts, wrapping and promotion.
import type { DType } from "../graph/graph.js";
import { type Expr, INT_MAX, INT_MIN, INT_RANGE, type Type } from "./expr.js";
import { isLess } from "./guards.js";
import type { Int } from "./int.js";

export const isFloat = (dtype: DType): boolean => dtype.includes("float");

export const isInteger = (dtype: DType): boolean => dtype.includes("int");

export const typeOf = (dtype: DType): Type => (dtype === "bool" ? "bool" : isFloat(dtype) ? "f32" : "i32");

export const OVERFLOW = `an int64 result doesn't fit: ${INT_RANGE}`;

/** Whether a host integer is beyond the GPU's, in this run. */
export const isWide = (x: Int): boolean => isLess(INT_MAX, x) || isLess(x, INT_MIN);

/** An i32 wrapped into the range of a narrower dtype. */
export function wrap(x: Expr, dtype: DType): Expr {
  if (dtype === "uint8") return x.and(255);
  if (dtype === "int8" || dtype === "int16") return x.call("wrap", dtype === "int8" ? 8 : 16);
  return x;
}

/** An f32 rounded to the nearest value of a 16-bit dtype. */
export const narrow = (x: Expr, dtype: DType): Expr =>
  dtype === "float16" ? x.call("round_half") : dtype === "bfloat16" ? x.call("round_bfloat") : x;

/** PyTorch's conversion to `dtype`. */
export function cast(x: Expr, dtype: DType): Expr {
  const converted = x.to(typeOf(dtype));
  if (dtype === "int64" && x.type === "f32") {
    // PyTorch gives its least integer for infinities and NaN, which models compute and then discard.
    const special = x.test("is_inf").or(x.test("is_nan"));
    return special.select(INT_MIN, converted).check(special.or(x.ge(INT_MIN).and(x.lt(2 ** 31))), OVERFLOW);
  }
  if (x.type === "bool") return converted;
  return isFloat(dtype) ? narrow(converted, dtype) : wrap(converted, dtype);
}

/** `a + b`, `a - b` or `a * b`. An int64 result that the GPU can't hold rejects the run; other integers wrap. */
export function arithmetic(name: "add" | "sub" | "mul", a: Expr, b: Expr, dtype: DType): Expr {
  const result = a[name](b);
  return dtype === "int64" && result !== a ? result.check(a.test(`${name}_fits`, b), OVERFLOW) : result;
}

/** An int64 sum or product, rejecting the run where the same in floats shows that it has wrapped. */
export function checkAgainst(result: Expr, estimate: Expr): Expr {
  const gap = estimate.sub(result.to("f32")).call("abs");
  // A product that passes infinity on its way to zero is NaN in floats.
  return result.check(gap.lt(2e9).or(gap.test("is_nan")), OVERFLOW);
}

/** The type in which values of all these types are compared or combined. */
export const widest = (types: readonly Type[]): Type =>
  types.includes("f32") ? "f32" : types.includes("i32") ? "i32" : "bool";
