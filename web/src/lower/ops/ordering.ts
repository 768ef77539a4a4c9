// Sorting, searching and running totals.

import { checkedIndex, wrapDim } from "../dimensions.js";
import { type Expr, INT_MIN, int } from "../expr.js";
import { demand, isLess } from "../guards.js";
import type { Int } from "../int.js";
import type { Context, Op, OpTable } from "../op.js";
import { commonType, type Operand, pointwise } from "../pointwise.js";
import { accumulated, countPassing, repeatPositions, scan } from "../scan.js";
import { frozen, sorted, sortKey } from "../sort.js";
import { compute, stored, type Tensor } from "../tensor.js";

const cumulative =
  (combiner: "add" | "mul"): Op =>
  ({ dtype }: Context, x: Tensor, dim: number) =>
    accumulated(x, dtype, (terms) => scan(combiner, terms, wrapDim(dim, x.rank)));

/** The running extremes, and where each last occurred. */
const runningExtreme =
  (combiner: "max" | "min"): Op =>
  (_: Context, given: Tensor, dim: number) => {
    const [x, d] = [frozen(given), wrapDim(dim, given.rank)];
    const values = stored(scan(combiner, x, d));
    const records = compute(x.shape, "int32", (index) =>
      sortKey(x.at(index))
        .eq(sortKey(values.at(index)))
        .select(int(index[d] ?? 0), INT_MIN),
    );
    return [values, scan("max", records, d)];
  };

/** Where each value would go in the last dimension of `sequence`, which `sorter` puts in order if it isn't. */
function searchSorted(sequence: Tensor, wanted: Operand, right: boolean, sorter?: Tensor): Tensor {
  const type = commonType([sequence, wanted]) === "f32" ? "f32" : "i32";
  const values = pointwise(type === "f32" ? "float32" : "int32", [wanted], (value) => value);
  const length = sequence.shape[sequence.rank - 1];
  return compute(values.shape, "int64", (index) => {
    const [row, value] = [index.slice(0, sequence.rank - 1), values.at(index)];
    const element = (i: Int): Expr =>
      sequence.at([...row, sorter ? checkedIndex(sorter.at([...row, i]), length) : i]).to(type);
    return countPassing(length, (i) => (right ? element(i).gt(value) : element(i).ge(value)).not());
  });
}

export const ORDERING: OpTable = {
  cumsum: cumulative("add"),
  cumprod: cumulative("mul"),
  cummax: runningExtreme("max"),
  cummin: runningExtreme("min"),
  // The stable overload has one more argument in front.
  sort: (_, x: Tensor, ...rest: (number | boolean)[]) => {
    const [dim = -1, descending = false] = rest.slice(-2);
    return sorted(x, wrapDim(+dim, x.rank), !!descending);
  },
  topk: (_, x: Tensor, count: Int, dim = -1, largest = true) => {
    const d = wrapDim(dim, x.rank);
    demand(!isLess(count, 0) && !isLess(x.shape[d] ?? 1, count), "k is out of range");
    return sorted(x, d, largest, count);
  },
  searchsorted: (_, sequence: Tensor, values: Operand, _int32, right = false, side?: string, sorter?: Tensor) =>
    searchSorted(sequence, values, right || side === "right", sorter),
  bucketize: (_, values: Operand, bounds: Tensor, _int32, right = false) => searchSorted(bounds, values, right),
  repeat_interleave: (context, repeats: Tensor, total?: Int) => {
    demand(repeats.rank === 1, "the repeats must be a vector");
    return repeatPositions(context, repeats, total);
  },
};
