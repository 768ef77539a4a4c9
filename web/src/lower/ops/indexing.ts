// Reads at positions that another tensor holds.

import { broadcastShapes, checkedIndex, wrapDim } from "../dimensions.js";
import { int } from "../expr.js";
import { demand, isEqual, isLess, showShape } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable } from "../op.js";
import { filled } from "../pointwise.js";
import { nonzeroPositions } from "../scan.js";
import { compute, range, type Tensor } from "../tensor.js";
import { broadcastTo, reshape, view } from "../views.js";

export type Indices = readonly (Tensor | undefined)[];

export const isMask = (index?: Tensor): boolean => index?.dtype === "bool" || index?.dtype === "uint8";

/** For each dimension, the coordinates of the nonzero elements. */
function nonzeroCoordinates(context: Context, x: Tensor): Tensor[] {
  const flat = nonzeroPositions(context, x);
  return range(x.rank).map((d) =>
    compute(flat.shape, "int64", (index) => int(I.unravel(flat.at(index).toIndex(x.numel), x.shape)[d])),
  );
}

export function checkMask(mask: Tensor, x: Tensor, firstDim: number): void {
  const fits = mask.shape.every((size, d) => firstDim + d < x.rank && isEqual(size, x.shape[firstDim + d]));
  demand(fits, () => `a mask of ${showShape(mask.shape)} doesn't fit a tensor of ${showShape(x.shape)}`);
}

/** Replaces each mask with the coordinates that it selects, which costs a read-back. */
export function withoutMasks(context: Context, x: Tensor, indices: Indices): Indices {
  const plain: (Tensor | undefined)[] = [];
  for (const each of indices) {
    if (each && isMask(each)) {
      checkMask(each, x, plain.length);
      plain.push(...nonzeroCoordinates(context, each));
    } else plain.push(each);
  }
  return plain;
}

/** A kernel reads few tensors, so more lists of positions than this are first merged into one. */
const MOST_LISTS = 4;

function coordinatesFrom(lists: readonly Tensor[], sizes: readonly Int[]): (index: readonly Int[]) => Int[] {
  const coordinate = (d: number, index: readonly Int[]) => checkedIndex(lists[d].at(index), sizes[d], true);
  if (lists.length <= MOST_LISTS) return (index) => lists.map((_, d) => coordinate(d, index));
  const { shape } = lists[0];
  const flat = sizes.reduce<Tensor>(
    (outer, size, d) =>
      compute(shape, "int32", (index) =>
        outer
          .at(index)
          .mul(int(size))
          .add(int(coordinate(d, index))),
      ),
    filled(shape, "int32", 0),
  );
  return (index) => I.unravel(flat.at(index).toIndex(I.product(sizes)), sizes);
}

/** NumPy's advanced indexing: the shape of `x[indices]`, and where each of its elements lies in `x`. */
export function advancedIndex(x: Tensor, indices: Indices): { shape: Int[]; source: (index: readonly Int[]) => Int[] } {
  const indexed = range(indices.length).filter((d) => indices[d]);
  const plain = range(x.rank).filter((d) => !indices[d]);
  const block = broadcastShapes(...indices.flatMap((each) => (each ? [each.shape] : [])));
  const sizes = indexed.map((d) => x.shape[d]);
  const lists = indexed.map((d) => broadcastTo(indices[d] as Tensor, block));
  const coordinates = coordinatesFrom(lists, sizes);
  // The indices' dimensions stay in place if the indexed ones are adjacent, and else go first.
  const start = indexed[indexed.length - 1] - indexed[0] < indexed.length ? indexed[0] : 0;
  const source = (index: readonly Int[]): Int[] => {
    const [picked, rest] = [
      coordinates(index.slice(start, start + block.length)),
      index.toSpliced(start, block.length),
    ];
    return range(x.rank).map((d) => picked[indexed.indexOf(d)] ?? rest[plain.indexOf(d)]);
  };
  return { shape: plain.map((d) => x.shape[d]).toSpliced(start, 0, ...block), source };
}

export const atLeast1d = (x: Tensor): Tensor => (x.rank ? x : reshape(x, [1]));

/** An index of `gather` or `scatter` reaches no further than `x`, but along `dim`. */
export function checkCovers(x: Tensor, positions: Tensor, dim?: number): void {
  const covers = () => x.rank === positions.rank && !positions.shape.some((n, d) => d !== dim && isLess(x.shape[d], n));
  demand(positions.numel === 0 || covers(), "the index is larger than the tensor");
}

export const embedding = (table: Tensor, ids: Tensor): Tensor =>
  view(table, [...ids.shape, table.shape[1]], (index) => [
    checkedIndex(ids.at(index.slice(0, -1)), table.shape[0]),
    index[ids.rank],
  ]);

export const INDEXING: OpTable = {
  embedding: (_, table: Tensor, ids: Tensor) => embedding(table, ids),
  index: (context, x: Tensor, indices: Indices) => {
    const { shape, source } = advancedIndex(x, withoutMasks(context, x, indices));
    return view(x, shape, source);
  },
  nonzero: (context, x: Tensor) => {
    const flat = nonzeroPositions(context, x);
    return compute([flat.numel, x.rank], "int64", ([i, dim]) =>
      I.unravel(flat.at([i]).toIndex(x.numel), x.shape)
        .map(int)
        .reduceRight((later, coordinate, d) => int(dim).eq(d).select(coordinate, later)),
    );
  },
  masked_select: (context, x: Tensor, mask: Tensor) => {
    const shape = broadcastShapes(x.shape, mask.shape);
    const flat = nonzeroPositions(context, broadcastTo(mask, shape));
    return view(broadcastTo(x, shape), flat.shape, (i) => I.unravel(flat.at(i).toIndex(I.product(shape)), shape));
  },
  index_select: (_, x: Tensor, dim: number, positions: Tensor) => {
    const [source, list, d] = [atLeast1d(x), atLeast1d(positions), wrapDim(dim, x.rank)];
    const picked = view(source, source.shape.with(d, list.numel), (index) =>
      index.with(d, checkedIndex(list.at([index[d]]), source.shape[d])),
    );
    return x.rank ? picked : reshape(picked, []);
  },
  gather: (_, x: Tensor, dim: number, positions: Tensor) => {
    const [source, list, d] = [atLeast1d(x), atLeast1d(positions), wrapDim(dim, x.rank)];
    checkCovers(source, list, d);
    const picked = view(source, list.shape, (index) => index.with(d, checkedIndex(list.at(index), source.shape[d])));
    return reshape(picked, positions.shape);
  },
};
