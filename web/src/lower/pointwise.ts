// Elementwise tensors, with broadcasting and type promotion written once.
import type { DType } from "../graph/graph.js";
import { broadcastShapes } from "./dimensions.js";
import { cast, isFloat, typeOf, widest, wrap } from "./dtypes.js";
import { constant, type Expr, HostFloat, host, INT_MAX, INT_MIN, int, type Type } from "./expr.js";
import type { Int } from "./int.js";
import type { Scalar } from "./op.js";
import { compute, Tensor } from "./tensor.js";
import { broadcastTo } from "./views.js";

export type Operand = Tensor | Scalar;

export function scalar(x: Scalar, type: Type): Expr {
  if (typeof x === "number" || typeof x === "boolean") return constant(+x, type);
  return (x instanceof HostFloat ? host(x) : int(x)).to(type);
}

/** The narrowest type that holds the operand. A file doesn't always tell 2 from 2.0, so a scalar goes by its value. */
function typeNeeded(x: Operand): Type {
  if (x instanceof Tensor) return x.type;
  if (typeof x === "boolean") return "bool";
  if (typeof x === "number") return Number.isInteger(x) && x >= INT_MIN && x <= INT_MAX ? "i32" : "f32";
  return x instanceof HostFloat ? "f32" : "i32";
}

/** The type that the operands are promoted to. */
export const commonType = (operands: readonly Operand[]): Type => widest(operands.map(typeNeeded));

/** Broadcasts the operands, converts them to `type` and applies `element` to each position. */
export function pointwise(
  dtype: DType,
  operands: readonly Operand[],
  element: (...values: Expr[]) => Expr,
  type: Type = typeOf(dtype),
): Tensor {
  const shape = broadcastShapes(...operands.flatMap((x) => (x instanceof Tensor ? [x.shape] : [])));
  const expanded = operands.map((x) => (x instanceof Tensor ? broadcastTo(x, shape) : x));
  return compute(shape, dtype, (index) => {
    const result = element(...expanded.map((x) => (x instanceof Tensor ? x.at(index).to(type) : scalar(x, type))));
    return isFloat(dtype) ? result : wrap(result.to(typeOf(dtype)), dtype);
  });
}

/** A float32 intermediate result. */
export const floats = (operands: readonly Operand[], element: (...values: Expr[]) => Expr): Tensor =>
  pointwise("float32", operands, element);

export function convert(x: Tensor, dtype: DType): Tensor {
  if (x.dtype === dtype) return x;
  return compute(x.shape, dtype, (index) => {
    const value = x.at(index);
    // Exports turn Python scalars into casts of 0-d constants, but PyTorch computes with the scalar unrounded.
    return x.rank === 0 && value.constant !== undefined && isFloat(dtype) ? value : cast(value, dtype);
  });
}

export const filled = (shape: readonly Int[], dtype: DType, value: number): Tensor =>
  compute(shape, dtype, () => constant(value, typeOf(dtype)));
