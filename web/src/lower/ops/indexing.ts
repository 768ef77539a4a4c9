// Reads at positions that another tensor holds.
import { demand, isLess } from "../guards.js";
import type { Int } from "../int.js";
import type { OpTable } from "../op.js";
import { range, type Tensor } from "../tensor.js";
import { broadcastShapes, broadcastTo, checkedIndex, reshape, view, wrapDim } from "../views.js";

/** NumPy's advanced indexing: the shape of `x[indices]`, and where each of its elements lies in `x`. */
export function advancedIndex(
  x: Tensor,
  indices: readonly (Tensor | undefined)[],
): { shape: Int[]; source: (index: readonly Int[]) => Int[] } {
  const indexed = range(indices.length).filter((d) => indices[d]);
  const plain = range(x.rank).filter((d) => !indices[d]);
  const block = broadcastShapes(...indices.flatMap((each) => (each ? [each.shape] : [])));
  const positions = indices.map((each) => each && broadcastTo(each, block));
  // The indices' dimensions stay in place if the indexed ones are adjacent, and else go first.
  const start = indexed[indexed.length - 1] - indexed[0] < indexed.length ? indexed[0] : 0;
  const source = (index: readonly Int[]): Int[] => {
    const [inBlock, rest] = [index.slice(start, start + block.length), index.toSpliced(start, block.length)];
    return x.shape.map((size, d) => {
      const position = positions[d];
      return position ? checkedIndex(position.at(inBlock), size, true) : rest[plain.indexOf(d)];
    });
  };
  return { shape: plain.map((d) => x.shape[d]).toSpliced(start, 0, ...block), source };
}

const atLeast1d = (x: Tensor): Tensor => (x.rank ? x : reshape(x, [1]));

export const embedding = (table: Tensor, ids: Tensor): Tensor =>
  view(table, [...ids.shape, table.shape[1]], (index) => [
    checkedIndex(ids.at(index.slice(0, -1)), table.shape[0]),
    index[ids.rank],
  ]);

export const INDEXING: OpTable = {
  embedding: (_, table: Tensor, ids: Tensor) => embedding(table, ids),
  index: (_, x: Tensor, indices: (Tensor | undefined)[]) => {
    const { shape, source } = advancedIndex(x, indices);
    return view(x, shape, source);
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
    const tooLarge =
      list.numel !== 0 && list.shape.some((size, axis) => axis !== d && isLess(source.shape[axis], size));
    demand(!tooLarge, "the index is larger than the input");
    const picked = view(source, list.shape, (index) => index.with(d, checkedIndex(list.at(index), source.shape[d])));
    return reshape(picked, positions.shape);
  },
};
