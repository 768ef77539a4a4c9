// Sums of an embedding's rows: bags of them, and the gradient of the table.

import { checkedIndex } from "../dimensions.js";
import { type Expr, INT_MAX, int } from "../expr.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable } from "../op.js";
import { filled, floats, pointwise } from "../pointwise.js";
import { type Combiner, countPassing } from "../scan.js";
import { compute, overwrite, stored, type Tensor, write } from "../tensor.js";
import { reshape, unsqueeze } from "../views.js";
import { embedding } from "./indexing.js";
import { combining } from "./scatter.js";

/** Combines row `i` of `rows` into row `targets[i]` of `start`, where `counts(i)` is true. */
const collect = (start: Tensor, targets: Tensor, rows: Tensor, counts: (i: Int) => Expr, combiner: Combiner = "add") =>
  overwrite(
    start,
    write(rows.shape, ([i, ...rest]) => ({
      index: [checkedIndex(targets.at([i]), start.shape[0]), ...rest],
      value: rows.at([i, ...rest]),
      when: counts(i),
      combine: combining(combiner, start.dtype),
    })),
  );

const tally = (size: Int, targets: Tensor, counts: (i: Int) => Expr): Tensor =>
  collect(filled([size], "int32", 0), targets, filled(targets.shape, "int32", 1), counts);

const perCount = (sums: Tensor, counts: Tensor): Tensor =>
  floats([sums, unsqueeze(counts, 1)], (sum, count) => sum.call("quotient", count.max(1)));

const [SUM, MEAN] = [0, 1];

/** The bags, the bag of each id, the bags' sizes and, for a maximum, the id that each came from. */
function embeddingBag(
  _: Context,
  table: Tensor,
  ids: Tensor,
  offsets: Tensor,
  _byFrequency: boolean,
  mode: number,
  _sparse: boolean,
  weights: Tensor | undefined,
  lastIsEnd = false,
  paddingId = -1,
): Tensor[] {
  const shape = [I.sub(offsets.numel, +lastIsEnd), table.shape[1]];
  const bagOf = (i: Int) => countPassing(shape[0], (bag) => offsets.at([bag]).le(int(i))).sub(1);
  const bags = stored(compute(ids.shape, "int64", ([i]) => bagOf(i)));
  const end = lastIsEnd ? offsets.at([shape[0]]) : int(ids.numel);
  const counts = (i: Int) => ids.at([i]).ne(paddingId).and(int(i).lt(end));
  const [rows, sizes] = [embedding(table, ids), tally(shape[0], bags, counts)];
  if (mode === SUM || mode === MEAN) {
    const weighted = floats([rows, weights ? unsqueeze(weights, 1) : 1], (row, weight) => row.mul(weight));
    const sums = collect(filled(shape, "float32", 0), bags, weighted, counts);
    return [mode === SUM ? sums : perCount(sums, sizes), bags, sizes, sizes];
  }
  const peaks = collect(filled(shape, "float32", -Infinity), bags, rows, counts, "max");
  const candidates = compute(rows.shape, "int32", ([i, column]) =>
    rows
      .at([i, column])
      .eq(peaks.at([bags.at([i]).toIndex(shape[0]), column]))
      .select(int(i), INT_MAX),
  );
  const firsts = collect(filled(shape, "int32", INT_MAX), bags, candidates, counts, "min");
  const winners = compute(shape, "int64", (index) =>
    firsts
      .at(index)
      .eq(INT_MAX)
      .not()
      .mask(ids.at([firsts.at(index).toIndex(INT_MAX)]), 0),
  );
  const orZero = pointwise("float32", [peaks, unsqueeze(sizes, 1)], (peak, size) => size.gt(0).select(peak, 0));
  return [orZero, bags, sizes, winners];
}

export const BAGS: OpTable = {
  _embedding_bag: embeddingBag,
  _embedding_bag_forward_only: embeddingBag,
  embedding_dense_backward: (_, gradient: Tensor, given: Tensor, size: Int, paddingId: Int, byFrequency: boolean) => {
    const [ids, width] = [reshape(given, [given.numel]), gradient.shape[gradient.rank - 1]];
    const counts = (i: Int) => ids.at([i]).ne(int(paddingId));
    const sums = collect(filled([size, width], "float32", 0), ids, reshape(gradient, [ids.numel, width]), counts);
    return byFrequency ? perCount(sums, tally(size, ids, counts)) : sums;
  },
};
