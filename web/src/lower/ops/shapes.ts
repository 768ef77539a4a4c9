// Views, slices, joins and padding.
import { WebPteError } from "../../errors.js";
import { BYTES_PER_ELEMENT, type DType } from "../../graph/graph.js";
import { cat } from "../cat.js";
import { sliceBounds, wrapDim } from "../dimensions.js";
import { isFloat, typeOf } from "../dtypes.js";
import { allOf, int, op, within } from "../expr.js";
import { concrete, demand, isEqual, isLess } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, Op, OpTable, Scalar } from "../op.js";
import { scalar } from "../pointwise.js";
import { dimsOf, dropDims } from "../reduce.js";
import { compute, range, type Tensor } from "../tensor.js";
import { broadcastTo, narrow, permute, reshape, select, transpose, unsqueeze, view } from "../views.js";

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

/** Padding that repeats elements: `source` brings a position back into a dimension whose last one is `last`. */
const padFrom =
  (source: (position: Int, last: Int) => Int): Op =>
  (_: Context, x: Tensor, pad: Int[]) => {
    const { shape, before } = padding(x, pad);
    const isPadded = (d: number) => before[d] !== 0 || shape[d] !== x.shape[d];
    return view(x, shape, (index) =>
      index.map((i, d) => (isPadded(d) ? source(I.sub(i, before[d]), I.sub(x.shape[d], 1)) : i)),
    );
  };

const magnitude = (x: Int): Int => I.max(x, I.mul(x, -1));
const replicate = padFrom((i, last) => I.min(I.max(i, 0), last));
const mirror = padFrom((i, last) => I.sub(last, magnitude(I.sub(last, magnitude(i)))));

function reflect(context: Context, x: Tensor, pad: Int[]) {
  const fits = pad.every((amount, i) => isLess(amount, x.shape[x.rank - 1 - (i >> 1)]));
  demand(fits, "the padding must be less than the size that it reflects");
  return mirror(context, ...([x, pad] as never[]));
}

function diagonal(x: Tensor, offset: number, dims: readonly number[]): Tensor {
  const starts = [Math.max(-offset, 0), Math.max(offset, 0)];
  const [rows, columns] = dims.map((d, side) => I.sub(x.shape[d], starts[side]));
  const others = range(x.rank).filter((d) => !dims.includes(d));
  return view(x, [...others.map((d) => x.shape[d]), I.max(I.min(rows, columns), 0)], (index) =>
    range(x.rank).map((d) => index[others.indexOf(d)] ?? I.add(index[others.length], starts[dims.indexOf(d)])),
  );
}

function roll(x: Tensor, shifts: readonly Int[], dims: readonly number[]): Tensor {
  if (dims.length === 0) return reshape(roll(reshape(x, [x.numel]), shifts, [0]), x.shape);
  const shiftOf = (d: number) => I.add(...shifts.filter((_, i) => wrapDim(dims[i], x.rank) === d));
  return view(x, x.shape, (index) => index.map((i, d) => I.mod(I.sub(i, shiftOf(d)), x.shape[d])));
}

/** Views the last three dimensions as five, reorders those, and views the result as three again. */
function regroup(x: Tensor, five: readonly Int[], order: readonly number[], three: readonly Int[]): Tensor {
  const batch = x.shape.slice(0, -3);
  const moved = permute(reshape(x, [...batch, ...five]), [...range(batch.length), ...order.map((d) => d - 5)]);
  return reshape(moved, [...batch, ...three]);
}

export function pixelShuffle(x: Tensor, by: number): Tensor {
  const [all, height, width] = x.shape.slice(-3);
  const channels = I.div(all, by * by);
  return regroup(
    x,
    [channels, by, by, height, width],
    [0, 3, 1, 4, 2],
    [channels, I.mul(height, by), I.mul(width, by)],
  );
}

/** Keeps the elements whose column minus row passes the test. */
const triangle =
  (test: "le" | "ge"): Op =>
  (_: Context, x: Tensor, offset: Int = 0) =>
    compute(x.shape, x.dtype, (index) => {
      const [row, column] = index.slice(-2);
      return int(I.sub(column, row))[test](int(offset)).select(x.at(index), 0);
    });

/** The same bits as elements of another dtype. */
function reinterpret(x: Tensor, dtype: DType): Tensor {
  const hasHalves = [dtype, x.dtype].some((each) => each.endsWith("float16"));
  if (BYTES_PER_ELEMENT[dtype] !== BYTES_PER_ELEMENT[x.dtype] || hasHalves)
    throw new WebPteError("unsupported", `the bits of ${x.dtype} can't be viewed as ${dtype}: convert with .to()`);
  if (isFloat(dtype) === isFloat(x.dtype)) return x;
  return compute(x.shape, dtype, (index) => op("same_bits", typeOf(dtype), [x.at(index)]));
}

export const SHAPES: OpTable = {
  view: ({ dtype }, x: Tensor, sizes: Int[] | number) =>
    Array.isArray(sizes) ? reshape(x, sizes) : reinterpret(x, dtype),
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
  reflection_pad1d: reflect,
  reflection_pad2d: reflect,
  reflection_pad3d: reflect,
  replication_pad1d: replicate,
  replication_pad2d: replicate,
  replication_pad3d: replicate,
  narrow: (_, x: Tensor, dim: number, start: Int, length: Int) => {
    const d = wrapDim(dim, x.rank);
    const first = isLess(start, 0) ? I.add(start, x.shape[d]) : start;
    demand(!isLess(first, 0) && !isLess(length, 0) && !isLess(x.shape[d], I.add(first, length)), "it is out of range");
    return narrow(x, d, first, length);
  },
  as_strided: (_, x: Tensor, shape: Int[], strides: Int[], offset: Int = 0) => {
    const address = (index: readonly Int[]) => I.add(offset, ...index.map((i, d) => I.mul(i, strides[d])));
    const fits = () => !isLess(offset, 0) && isLess(address(shape.map((size) => I.sub(size, 1))), x.numel);
    demand(shape.includes(0) || fits(), "the strides reach outside the tensor");
    return view(x, shape, (index) => I.unravel(address(index), x.shape));
  },
  diagonal: (_, x: Tensor, offset = 0, a = 0, b = 1) => diagonal(x, offset, [wrapDim(a, x.rank), wrapDim(b, x.rank)]),
  unfold: (_, x: Tensor, dim: number, size: Int, step: Int) => {
    if (x.rank === 0) return broadcastTo(x, [size]);
    const d = wrapDim(dim, x.rank);
    demand(!isLess(x.shape[d], size), "the window is larger than the dimension");
    const shape = [...x.shape.with(d, I.add(I.div(I.sub(x.shape[d], size), step), 1)), size];
    return view(x, shape, (index) => index.slice(0, -1).with(d, I.add(I.mul(index[d], step), index[x.rank])));
  },
  roll: (_, x: Tensor, shifts: Int[], dims: number[] = []) => roll(x, shifts, dims),
  pixel_shuffle: (_, x: Tensor, by: number) => pixelShuffle(x, by),
  pixel_unshuffle: (_, x: Tensor, by: number) => {
    const [channels, height, width] = x.shape.slice(-3).map((size, d) => (d ? I.div(size, by) : size));
    return regroup(x, [channels, height, by, width, by], [0, 2, 4, 1, 3], [I.mul(channels, by * by), height, width]);
  },
  tril: triangle("le"),
  triu: triangle("ge"),
};
