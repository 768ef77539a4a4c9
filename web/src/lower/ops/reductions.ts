// Sums, extremes and moments along dimensions.
import { demand, isEqual } from "../guards.js";
import type { Context, OpTable } from "../op.js";
import { any, countOf, type Dims, dimsOf, dropDims, mean, reduce } from "../reduce.js";
import type { Tensor } from "../tensor.js";
import { convert } from "../views.js";

function extreme(reducer: "max" | "min", x: Tensor, dims: readonly number[]): Tensor {
  demand(!isEqual(countOf(x, dims), 0), `there is no ${reducer}imum of no elements`);
  return reduce(reducer, x, dims);
}

/** An op of the form `(x, dims, keepdim)`. */
const along =
  (reduction: (x: Tensor, dims: number[], context: Context) => Tensor) =>
  (context: Context, x: Tensor, dims?: Dims, keep = false): Tensor =>
    dropDims(reduction(x, dimsOf(x, dims), context), dimsOf(x, dims), keep);

export const REDUCTIONS: OpTable = {
  sum: along((x, dims, { dtype }) => reduce("add", convert(x, dtype), dims)),
  // The overload over everything has a dtype where the other has its dimensions.
  mean: (context, x: Tensor, dims?: Dims, keep?: boolean) =>
    along(mean)(context, x, keep === undefined ? [] : dims, keep),
  amax: along((x, dims) => extreme("max", x, dims)),
  amin: along((x, dims) => extreme("min", x, dims)),
  any: along(any),
};
