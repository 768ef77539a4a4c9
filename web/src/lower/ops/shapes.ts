// Views, slices, joins and padding.
import { allOf, within } from "../expr.js";
import { concrete, demand, isEqual } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { OpTable, Scalar } from "../op.js";
import { scalar } from "../pointwise.js";
import { dimsOf, dropDims } from "../reduce.js";
import { compute, range, type Tensor } from "../tensor.js";
import {
  broadcastTo,
  cat,
  narrow,
  permute,
  reshape,
  select,
  sliceBounds,
  transpose,
  unsqueeze,
  view,
  wrapDim,
} from "../views.js";

function split(x: Tensor, sizes: readonly Int[], dim: number): Tensor[] {
  const d = wrapDim(dim, x.rank);
  demand(isEqual(I.add(...sizes), x.shape[d]), "the sizes don't add up to the dimension");
  let end: Int = 0;
  return sizes.map((size) => {
    end = I.add(end, size);
    return narrow(x, d, I.sub(end, size), size);
  });
}

/** `pad` lists the amounts before and after each dimension, from the last one back. */
export function padding(x: Tensor, pad: readonly Int[]): { shape: Int[]; before: Int[] } {
  const side = (offset: number) => range(x.rank).map((d) => pad[2 * (x.rank - 1 - d) + offset] ?? 0);
  const [before, after] = [side(0), side(1)];
  return { shape: x.shape.map((size, d) => I.add(size, before[d], after[d])), before };
}

export const SHAPES: OpTable = {
  view: (_, x: Tensor, sizes: Int[]) => reshape(x, sizes),
  permute: (_, x: Tensor, dims: number[]) => permute(x, dims),
  transpose: (_, x: Tensor, a: number, b: number) => transpose(x, a, b),
  t: (_, x: Tensor) => transpose(x, 0, -1),
  unsqueeze: (_, x: Tensor, dim: number) => unsqueeze(x, dim),
  squeeze: (_, x: Tensor, dims?: number | number[]) => {
    const listed = Array.isArray(dims) && dims.length === 0 ? [] : dimsOf(x, dims);
    return dropDims(
      x,
      listed.filter((d) => isEqual(x.shape[d], 1)),
    );
  },
  expand: (_, x: Tensor, sizes: Int[]) =>
    broadcastTo(
      x,
      sizes.map((size, d) => (size === -1 ? x.shape[d - sizes.length + x.rank] : size)),
    ),
  repeat: (_, x: Tensor, repeats: Int[]) => {
    const added = repeats.length - x.rank;
    const shape = repeats.map((count, d) => I.mul(count, x.shape[d - added] ?? 1));
    return view(x, shape, (index) => x.shape.map((size, d) => I.mod(index[d + added], size)));
  },
  flip: (_, x: Tensor, dims: number[]) => {
    const flipped = dims.map((dim) => wrapDim(dim, x.rank));
    return view(x, x.shape, (index) => index.map((i, d) => (flipped.includes(d) ? I.sub(x.shape[d], I.add(i, 1)) : i)));
  },
  select: (_, x: Tensor, dim: number, position: Int) => select(x, dim, position),
  slice: (_, x: Tensor, dim = 0, start?: Int, end?: Int, step: Int = 1) => {
    const d = wrapDim(dim, x.rank);
    return narrow(x, d, ...sliceBounds(x.shape[d], start, end, step), step);
  },
  split_with_sizes: (_, x: Tensor, sizes: Int[], dim = 0) => split(x, sizes, dim),
  split: ({ dtypes }, x: Tensor, size: Int, dim = 0) => {
    const last = I.sub(x.shape[wrapDim(dim, x.rank)], I.mul(size, dtypes.length - 1));
    return split(x, dtypes.map(() => size).with(-1, last), dim);
  },
  unbind: (_, x: Tensor, dim = 0) => range(concrete(x.shape[wrapDim(dim, x.rank)])).map((i) => select(x, dim, i)),
  cat: ({ dtype }, parts: Tensor[], dim = 0) => cat(parts, dim, dtype),
  stack: ({ dtype }, parts: Tensor[], dim = 0) =>
    cat(
      parts.map((part) => unsqueeze(part, dim)),
      dim,
      dtype,
    ),
  constant_pad_nd: (_, x: Tensor, pad: Int[], value: Scalar = 0) => {
    const { shape, before } = padding(x, pad);
    return compute(shape, x.dtype, (index) => {
      const source = index.map((i, d) => I.sub(i, before[d]));
      return allOf(source.map((i, d) => within(i, x.shape[d]))).mask(x.at(source), scalar(value, x.type));
    });
  },
};
