// Arithmetic on sizes and other scalars, which the host does.

import { wrapDim } from "../dimensions.js";
import { HostFloat } from "../expr.js";
import { demand, isEqual, isLess } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, Op, OpTable, Scalar } from "../op.js";
import type { Tensor } from "../tensor.js";
import { select } from "../views.js";

const isInt = (x: Scalar): x is Int =>
  typeof x === "number" ? Number.isInteger(x) : typeof x === "object" && !(x instanceof HostFloat);

/** Integers stay symbolic through `exact`, so that sizes keep their relations; the host computes anything else. */
const arithmetic =
  (compute: (a: number, b: number) => number, exact: (a: Int, b: Int) => Int | undefined): Op =>
  ({ derive }: Context, a: Scalar, b: Scalar = 0) =>
    isInt(a) && isInt(b) ? (exact(a, b) ?? derive("int", [a, b], compute)) : derive("float", [a, b], compute);

const derived =
  (type: "int" | "float" | "bool", compute: (...values: number[]) => number | boolean): Op =>
  ({ derive }: Context, ...operands: Scalar[]) =>
    derive(type, operands, (...values) => +compute(...values));

function byPositive(divide: (a: Int, b: Int) => Int): (a: Int, b: Int) => Int | undefined {
  return (a, b) => {
    demand(!isEqual(b, 0), "an integer is divided by zero");
    return isLess(0, b) ? divide(a, b) : undefined;
  };
}

const roundHalfToEven = (x: number): number => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

export const SCALARS: OpTable = {
  sym_size: (_, x: Tensor, dim: number) => x.shape[wrapDim(dim, x.rank)],
  sym_numel: (_, x: Tensor) => x.numel,
  // As far as a model can tell, every tensor is row-major and has its memory to itself.
  sym_stride: (_, x: Tensor, dim: number) =>
    I.product(x.shape.slice(wrapDim(dim, x.rank) + 1).map((size) => I.max(size, 1))),
  sym_storage_offset: () => 0,
  sym_is_contiguous: (_, _x: Tensor, memoryFormat = 0) => memoryFormat === 0,
  _local_scalar_dense: ({ read }, x: Tensor) => read(x),
  "et_vk.select_as_symint": ({ read }, x: Tensor, dim: number, position: Int) => read(select(x, dim, position)),

  "prim.add": arithmetic((a, b) => a + b, I.add),
  "prim.sub": arithmetic((a, b) => a - b, I.sub),
  "prim.mul": arithmetic((a, b) => a * b, I.mul),
  "prim.neg": arithmetic(
    (a) => -a,
    (a) => I.mul(a, -1),
  ),
  "prim.floordiv": arithmetic((a, b) => Math.floor(a / b), byPositive(I.div)),
  "prim.mod": arithmetic((a, b) => a - b * Math.floor(a / b), byPositive(I.mod)),
  "prim.sym_max": arithmetic(Math.max, I.max),
  "prim.sym_min": arithmetic(Math.min, I.min),
  "prim.truediv": derived("float", (a, b) => a / b),
  "prim.sym_float": derived("float", (a) => a),
  "prim.sym_int": derived("int", Math.trunc),
  "prim.trunc": derived("int", Math.trunc),
  "prim.ceil": derived("int", Math.ceil),
  "prim.round": derived("int", roundHalfToEven),
  "prim.eq": derived("bool", (a, b) => a === b),
  "prim.lt": derived("bool", (a, b) => a < b),
  "prim.le": derived("bool", (a, b) => a <= b),
  "prim.gt": derived("bool", (a, b) => a > b),
  "prim.ge": derived("bool", (a, b) => a >= b),
  "prim.sym_not": derived("bool", (a) => !a),
  "prim.sym_ite": (_, condition: Int | boolean, yes: Scalar, no: Scalar) =>
    condition === false || (condition !== true && isEqual(condition, 0)) ? no : yes,
};
