// Writes into part of a tensor. They happen in place where nothing needs the old contents, as in a KV cache.
import type { DType } from "../../graph/graph.js";
import { broadcastShapes, checkedIndex, sliceBounds, wrapDim, wrapPosition } from "../dimensions.js";
import { arithmetic, wrap } from "../dtypes.js";
import { type Expr, identity, int } from "../expr.js";
import { concrete, demand, isEqual } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable, Scalar } from "../op.js";
import { convert, filled, type Operand, pointwise } from "../pointwise.js";
import { type Combiner, scan } from "../scan.js";
import { compute, overwrite, range, stored, Tensor, type Write, write } from "../tensor.js";
import { broadcastTo, narrow, reshape, unsqueeze } from "../views.js";
import { advancedIndex, atLeast1d, checkCovers, checkMask, type Indices, isMask, withoutMasks } from "./indexing.js";

export const combining =
  (combiner: Combiner, dtype: DType): Write["combine"] =>
  (old, value) =>
    combiner === "add" || combiner === "mul"
      ? wrap(arithmetic(combiner, old, value, dtype), dtype)
      : old[combiner](value);

/** `x` with each element of `values` put at `target(index)`. */
function put(x: Tensor, values: Tensor, target: (index: Int[]) => readonly Int[], combiner?: Combiner): Tensor {
  if (values.numel === 0) return x;
  demand(x.numel !== 0, "an index is out of range for an empty tensor");
  const [typed, combine] = [convert(values, x.dtype), combiner && combining(combiner, x.dtype)];
  return overwrite(
    x,
    write(values.shape, (index) => ({ index: target(index), value: typed.at(index), combine })),
  );
}

function putSlice(x: Tensor, values: Tensor, dim: number, start: Int, length: Int, step: Int = 1): Tensor {
  const part = broadcastTo(values, x.shape.with(dim, length));
  return put(x, part, (index) => index.with(dim, I.add(start, I.mul(index[dim], step))));
}

/** Assignment lets the values have more dimensions than their place, if those are leading ones. */
const fitTo = (values: Tensor, shape: readonly Int[]): Tensor =>
  broadcastTo(reshape(values, values.shape.slice(Math.max(values.rank - shape.length, 0))), shape);

function indexPut(context: Context, x: Tensor, indices: Indices, values: Tensor, accumulate = false): Tensor {
  const [mask, another] = indices.filter((each) => each !== undefined);
  // One value under one mask needs no count of the selected elements.
  if (isMask(mask) && !another && values.numel === 1) {
    const first = indices.indexOf(mask);
    checkMask(mask, x, first);
    const chosen = reshape(mask, [...mask.shape, ...range(x.rank - first - mask.rank).map(() => 1)]);
    return pointwise(x.dtype, [chosen, x, reshape(values, [])], (c, old, value) =>
      c.to("bool").select(accumulate ? arithmetic("add", old, value, x.dtype) : value, old),
    );
  }
  const { shape, source } = advancedIndex(x, withoutMasks(context, x, indices));
  return put(x, fitTo(values, shape), source, accumulate ? "add" : undefined);
}

function scatter(x: Tensor, dim: number, positions: Tensor, source: Operand, combiner?: Combiner): Tensor {
  if (positions.numel === 0) return x;
  const [base, list, d] = [atLeast1d(x), atLeast1d(positions), wrapDim(dim, x.rank)];
  const all =
    source instanceof Tensor
      ? atLeast1d(source)
      : broadcastTo(
          pointwise(x.dtype, [source], (v) => v),
          list.shape,
        );
  checkCovers(base, list, d);
  checkCovers(all, list);
  const values = list.shape.reduce((part: Tensor, size, axis) => narrow(part, axis, 0, size), all);
  const result = put(base, values, (index) => index.with(d, checkedIndex(list.at(index), base.shape[d])), combiner);
  return x.rank ? result : reshape(result, []);
}

const COMBINERS: Record<string, Combiner> = {
  add: "add",
  sum: "add",
  mean: "add",
  multiply: "mul",
  prod: "mul",
  amax: "max",
  amin: "min",
};

function combinerNamed(name: string): Combiner {
  demand(Object.hasOwn(COMBINERS, name), "the reduction is unknown");
  return COMBINERS[name];
}

function scatterReduce(_: Context, x: Tensor, dim: number, at: Tensor, source: Tensor, name: string, own = true) {
  const combiner = combinerNamed(name);
  const counts = scatter(filled(x.shape, "int32", 0), dim, at, 1, "add");
  const nothing = x.type === "bool" ? +(combiner === "mul" || combiner === "min") : identity(combiner, x.type);
  const start = own ? x : compute(x.shape, x.dtype, (index) => counts.at(index).gt(0).select(nothing, x.at(index)));
  const result = scatter(start, dim, at, source, combiner);
  if (name !== "mean") return result;
  return pointwise(x.dtype, [result, counts], (sum, count) =>
    sum.call(x.type === "f32" ? "quotient" : "floor_div", count.add(+own).max(1)),
  );
}

function maskedScatter(_: Context, given: Tensor, mask: Tensor, source: Tensor): Tensor {
  const shape = broadcastShapes(given.shape, mask.shape);
  const [x, chosen] = [given, mask].map((each) => reshape(broadcastTo(each, shape), [-1]));
  const [counts, values] = [stored(scan("add", chosen, 0)), reshape(source, [source.numel])];
  const element = (index: Int[]): Expr => {
    const count = counts.at(index);
    const checked = count.check(count.le(int(values.numel)), "the mask selects more elements than the source has");
    const value = values.at([checked.sub(1).max(0).toIndex(values.numel)]);
    return chosen.at(index).to("bool").select(value, x.at(index));
  };
  return reshape(compute(x.shape, x.dtype, element), shape);
}

/** A loop's results so far, with `row` after the first `position` of them. Each row is written once. */
function appendRow(_: Context, stack: Tensor, row: Tensor, position: Int): Tensor {
  const [count, { source }] = [concrete(position), stack];
  const shape = [count + 1, ...row.shape];
  if (row.numel === 0) return filled(shape, row.dtype, 0);
  const isLoopsOwn = source.kind === "written" && !source.base && isEqual(stack.shape[0], count);
  const copied = () => [write([count, ...row.shape], (index) => ({ index, value: stack.at(index) }))];
  const earlier = count === 0 ? [] : isLoopsOwn ? source.writes : copied();
  const last = write(row.shape, (index) => ({ index: [count, ...index], value: row.at(index) }));
  return new Tensor(shape, row.dtype, { kind: "written", writes: [...earlier, last] });
}

export const SCATTER: OpTable = {
  index_put: indexPut,
  index_put_: (context, x: Tensor, indices: Indices, values: Tensor, accumulate?: boolean) =>
    context.mutate(x, indexPut(context, x, indices, values, accumulate)),
  index_copy: (_, x: Tensor, dim: number, positions: Tensor, source: Tensor) => {
    const [base, list, d] = [atLeast1d(x), atLeast1d(positions), wrapDim(dim, x.rank)];
    const values = broadcastTo(source, base.shape.with(d, list.numel));
    const result = put(base, values, (index) => index.with(d, checkedIndex(list.at([index[d]]), base.shape[d])));
    return x.rank ? result : reshape(result, []);
  },
  slice_scatter: (_, x: Tensor, values: Tensor, dim = 0, start?: Int, end?: Int, step: Int = 1) => {
    const d = wrapDim(dim, x.rank);
    return putSlice(x, values, d, ...sliceBounds(x.shape[d], start, end, step), step);
  },
  select_scatter: (_, x: Tensor, values: Tensor, dim: number, position: Int) => {
    const d = wrapDim(dim, x.rank);
    return putSlice(x, unsqueeze(values, d), d, wrapPosition(position, x.shape[d]), 1);
  },
  scatter: (_, x: Tensor, dim: number, positions: Tensor, source: Tensor | Scalar, reduction?: string) =>
    scatter(x, dim, positions, source, reduction === undefined ? undefined : combinerNamed(reduction)),
  scatter_add: (_, x: Tensor, dim: number, positions: Tensor, source: Tensor) =>
    scatter(x, dim, positions, source, "add"),
  scatter_reduce: scatterReduce,
  masked_scatter: maskedScatter,
  "prim.et_copy_index": appendRow,
};
