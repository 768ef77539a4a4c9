// Elementwise arithmetic, comparisons and logic, on every dtype.
import type { DType } from "../../graph/graph.js";
import { arithmetic, isInteger, isWide, narrow, OVERFLOW } from "../dtypes.js";
import { asInt, type Expr, INT_MAX, INT_MIN } from "../expr.js";
import { lowest } from "../int.js";
import type { Context, Op, OpTable, Scalar } from "../op.js";
import { commonType, convert, type Operand, pointwise } from "../pointwise.js";
import { isLoad } from "../rewrite.js";
import { Tensor } from "../tensor.js";

/** An op that computes in its result's type. */
export const elementwise =
  (element: (dtype: DType, ...values: Expr[]) => Expr): Op =>
  ({ dtype }: Context, ...operands: Operand[]) =>
    pointwise(dtype, operands, (...values) => element(dtype, ...values));

const binary = (name: string): Op => elementwise((_, a, b) => a.call(name, b));

const comparison =
  (compare: (a: Expr, b: Expr) => Expr): Op =>
  (_: Context, a: Operand, b: Operand) => {
    const operands = [b instanceof Tensor && b.rank > 0 ? inDtypeOf(a, b) : a, inDtypeOf(b, a)];
    return pointwise("bool", operands, (x, y) => compare(rounded(x), rounded(y)), commonType([a, b]));
  };

/** A 16-bit result is rounded only where it is stored. It must equal itself either way, and after widening too. */
const rounded = (value: Expr): Expr => (isLoad(value) ? narrow(value, value.def.tensor.dtype) : value);

/** PyTorch rounds or wraps a number, or a tensor of no dimensions, to the other's dtype before it compares them. */
function inDtypeOf(x: Operand, other: Operand): Operand {
  if (!(other instanceof Tensor) || (x instanceof Tensor && x.rank > 0)) return x;
  if (other.dtype.endsWith("float16")) return pointwise("float32", [x], (value) => narrow(value, other.dtype));
  if (!isInteger(other.dtype)) return x;
  // As floats, the GPU's extreme integers would equal those just past them.
  if (typeof x === "number") return isWide(x) ? x * 2 : x;
  return x instanceof Tensor && x.type === "i32" && other.rank > 0 ? convert(x, other.dtype) : x;
}

const scaled =
  (name: "add" | "sub"): Op =>
  ({ dtype }: Context, a: Operand, b: Operand, alpha: Scalar = 1) =>
    pointwise(dtype, [a, b, alpha], (x, y, k) => arithmetic(name, x, arithmetic("mul", y, k, dtype), dtype));

const divisor = (x: Expr): Expr => (x.type === "i32" ? x.check(x.ne(0), "an integer is divided by zero") : x);

const DIVISIONS: Record<string, string> = { floor: "floor_div", trunc: "trunc_div" };

const divide = ({ dtype }: Context, a: Operand, b: Operand, rounding?: string): Tensor =>
  pointwise(dtype, [a, b], (x, y) => {
    const result = x.call(rounding ? DIVISIONS[rounding] : "quotient", divisor(y));
    return dtype === "int64" ? result.check(y.ne(-1).or(x.ne(INT_MIN)), OVERFLOW) : result;
  });

function power(dtype: DType, base: Expr, exponent: Expr): Expr {
  const known = exponent.constant;
  if (base.type === "f32" && (known === 0.5 || known === -0.5)) return base.call(known > 0 ? "sqrt" : "inverseSqrt");
  if (known === 1) return base;
  if (known === 2) return arithmetic("mul", base, base, dtype);
  if (known === 3) return arithmetic("mul", arithmetic("mul", base, base, dtype), base, dtype);
  const result = base.call("power", exponent);
  if (dtype !== "int64") return result;
  const size = base.to("f32").call("abs").call("power", exponent.to("f32"));
  return result.check(size.lt(2 ** 31).or(exponent.lt(0)), OVERFLOW);
}

function clamp({ dtype }: Context, x: Tensor, low?: Operand, high?: Operand): Tensor {
  // An integer bound past the GPU's range bounds nothing.
  const usable = (bound?: Operand) =>
    isInteger(dtype) && typeof bound === "number" ? Math.min(Math.max(bound, INT_MIN), INT_MAX) : bound;
  return pointwise(dtype, [x, usable(low) ?? 0, usable(high) ?? 0], (value, lo, hi) => {
    const raised = low === undefined ? value : value.max(lo);
    return high === undefined ? raised : raised.min(hi);
  });
}

function where({ dtype }: Context, condition: Tensor, yes: Operand, no: Operand): Tensor {
  return pointwise(dtype, [condition, yes, no], (c, a, b) => c.to("bool").select(a, b));
}

const logical = (element: (a: Expr, b: Expr) => Expr): Op => {
  return (_: Context, ...operands: Operand[]) => pointwise("bool", operands, element);
};

const negate = (dtype: DType, x: Expr): Expr => (dtype === "int64" ? x.neg().check(x.ne(INT_MIN), OVERFLOW) : x.neg());

function magnitude(dtype: DType, x: Expr): Expr {
  if (x.type !== "i32") return x.type === "f32" ? x.call("abs") : x;
  const index = asInt(x);
  // The zero tells an index's range that it is never negative.
  if (index !== undefined && lowest(index) > INT_MIN) return x.max(x.mul(-1).max(0));
  return x.lt(0).select(negate(dtype, x), x);
}

function shiftLeft(dtype: DType, x: Expr, count: Expr): Expr {
  const result = x.call("shift_left", count);
  return dtype === "int64"
    ? result.check(result.call("shift_right", count).eq(x).or(count.lt(0)).or(count.ge(64)), OVERFLOW)
    : result;
}

export const ARITHMETIC: OpTable = {
  add: scaled("add"),
  sub: scaled("sub"),
  rsub: (context, a: Operand, b: Operand, alpha?: Scalar) => scaled("sub")(context, ...([b, a, alpha] as never[])),
  mul: elementwise((dtype, a, b) => arithmetic("mul", a, b, dtype)),
  div: divide,
  floor_divide: (context, a: Operand, b: Operand) => divide(context, a, b, "floor"),
  fmod: elementwise((_, a, b) => a.call("fmod", divisor(b))),
  remainder: elementwise((_, a, b) => a.call("remainder", divisor(b))),
  pow: elementwise(power),
  neg: elementwise(negate),
  abs: elementwise(magnitude),
  sign: elementwise((_, x) => (x.type === "bool" ? x : x.gt(0).to(x.type).sub(x.lt(0).to(x.type)))),
  maximum: elementwise((_, a, b) => a.max(b)),
  minimum: elementwise((_, a, b) => a.min(b)),
  clamp,
  hardtanh: (context, x: Tensor, low: Scalar = -1, high: Scalar = 1) => clamp(context, x, low, high),
  relu: (context, x: Tensor) => clamp(context, x, 0),
  where,
  masked_fill: (context, x: Tensor, mask: Tensor, value: Operand) => where(context, mask, value, x),

  eq: comparison((a, b) => a.eq(b)),
  ne: comparison((a, b) => a.ne(b)),
  lt: comparison((a, b) => a.lt(b)),
  le: comparison((a, b) => a.le(b)),
  gt: comparison((a, b) => a.gt(b)),
  ge: comparison((a, b) => a.ge(b)),

  logical_not: logical((a) => a.not()),
  logical_and: logical((a, b) => a.and(b)),
  logical_or: logical((a, b) => a.or(b)),
  logical_xor: logical((a, b) => a.ne(b)),
  bitwise_not: elementwise((_, x) => x.not()),
  bitwise_and: binary("and"),
  bitwise_or: binary("or"),
  bitwise_xor: binary("xor"),
  bitwise_left_shift: elementwise(shiftLeft),
  bitwise_right_shift: binary("shift_right"),
};
