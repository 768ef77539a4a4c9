// Reductions along dimensions, and the softmax and moments that are made of them.
import type { DType } from "../graph/graph.js";
import { wrapDim } from "./dimensions.js";
import { type Expr, float, fold, identity, int, type Reducer } from "./expr.js";
import { isLess } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import type { Scalar } from "./op.js";
import { floats, pointwise } from "./pointwise.js";
import { compute, range, type Tensor } from "./tensor.js";
import { permute, reshape, view } from "./views.js";

export type Dims = number | readonly number[] | undefined;

/** Sorted and counted from the front. None, or an empty list, means all. */
export function dimsOf(x: Tensor, dims: Dims): number[] {
  const listed = [dims ?? []].flat().map((dim) => wrapDim(dim, x.rank));
  return range(x.rank).filter((d) => listed.length === 0 || listed.includes(d));
}

export const countOf = (x: Tensor, dims: readonly number[]): Int => I.product(dims.map((d) => x.shape[d]));

/** Removes the reduced dimensions, which have size 1, unless they are to be kept. */
export function dropDims(x: Tensor, dims: readonly number[], keep = false): Tensor {
  const kept = range(x.rank).filter((d) => !dims.includes(d));
  const shape = kept.map((d) => x.shape[d]);
  return keep ? x : view(x, shape, (index) => range(x.rank).map((d) => index[kept.indexOf(d)] ?? 0));
}

/** A longer sum is cut into parts, or it would lose accuracy. */
export const LONG_SUM = 16384;

/** One workgroup takes a row, so a few long rows are cut into parts of this length to fill the GPU. */
const PART = 4096;

function reduceInParts(reducer: Reducer, x: Tensor, dims: readonly number[], dtype: DType): Tensor {
  const kept = range(x.rank).filter((d) => !dims.includes(d));
  const count = countOf(x, dims);
  const rows = reshape(permute(x, [...kept, ...dims]), [I.div(x.numel, count), count]);
  const parts = compute([rows.shape[0], I.ceilDiv(count, PART)], dtype, ([row, part]) =>
    fold(reducer, [PART], ([offset]) => {
      const position = I.add(I.mul(part, PART), offset);
      const value = rows.at([row, position]).to(x.type === "f32" ? "f32" : "i32");
      return int(position).lt(int(count)).mask(value, identity(reducer, value.type));
    }),
  );
  return reduce(reducer, parts, [1]);
}

/** Reduces along `dims`, which stay with size 1. Floats give a float32, all else an int32. */
export function reduce(reducer: Reducer, x: Tensor, dims: readonly number[]): Tensor {
  const shape = x.shape.map((size, d) => (dims.includes(d) ? 1 : size));
  const dtype = x.type === "f32" ? "float32" : "int32";
  const [isLong, rows] = [isLess(LONG_SUM, countOf(x, dims)), I.hint(I.product(shape))];
  if (isLong && rows > 0 && rows < 256) return reshape(reduceInParts(reducer, x, dims, dtype), shape);
  return compute(shape, dtype, (outer) =>
    fold(
      reducer,
      dims.map((d) => x.shape[d]),
      (inner) => x.at(outer.map((i, d) => inner[dims.indexOf(d)] ?? i)).to(x.type === "f32" ? "f32" : "i32"),
    ),
  );
}

export const mean = (x: Tensor, dims: readonly number[]): Tensor =>
  floats([reduce("add", x.type === "f32" ? x : floats([x], (v) => v), dims)], (sum) =>
    sum.call("quotient", float(countOf(x, dims))),
  );

/** A product that was fused with this subtraction would leave its rounding error where a lone value should give zero. */
export const deviation = (value: Expr, centre: Expr): Expr => value.settled().sub(centre);

/** The mean, and the variance from deviations about it: E[x²] - E[x]² would cancel. `correction` lowers the count. */
export function moments(
  x: Tensor,
  dims: readonly number[],
  correction: Scalar = 0,
): { mean: Tensor; variance: Tensor } {
  const centre = mean(x, dims);
  const squares = floats([x, centre], (v, m) => deviation(v, m).square());
  const variance = floats([reduce("add", squares, dims), correction], (sum, lost) =>
    sum.call("quotient", float(countOf(x, dims)).sub(lost).max(0)),
  );
  return { mean: centre, variance };
}

/** The largest score along `dims`, and the sum of `exp(score - largest)`. */
export function softmaxTerms(scores: Tensor, dims: readonly number[]): { peak: Tensor; total: Tensor } {
  const peak = reduce("max", scores, dims);
  const weights = floats([scores, peak], (score, top) => deviation(score, top).call("exp"));
  return { peak, total: reduce("add", weights, dims) };
}

export function softmax(scores: Tensor, dim: number, dtype: DType = "float32"): Tensor {
  const { peak, total } = softmaxTerms(scores, dimsOf(scores, dim));
  const result = pointwise(dtype, [scores, peak, total], (score, top, sum) =>
    deviation(score, top).call("exp").div(sum),
  );
  if (result.source.kind === "computed") result.source.softmax = { scores, dim: wrapDim(dim, scores.rank) };
  return result;
}

/** Whether any element along `dims` is nonzero. */
export function any(x: Tensor, dims: readonly number[]): Tensor {
  const flags = pointwise("bool", [x], (value) => value);
  return pointwise("bool", [reduce("max", flags, dims)], (most) => most.gt(0), "i32");
}
