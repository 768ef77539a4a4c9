// Tensors that rearrange another's elements. They cost no dispatch.
import type { DType } from "../graph/graph.js";
import { cast, isFloat, typeOf } from "./dtypes.js";
import { asInt, constant, type Expr, int } from "./expr.js";
import { demand, isAlwaysWithin, isEqual, isLess, showShape } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { compute, range, Tensor, type Write, write } from "./tensor.js";

/** A dimension that may count from the end. A scalar has one, for this purpose. */
export function wrapDim(dim: number, rank: number): number {
  const count = Math.max(rank, 1);
  demand(dim >= -count && dim < count, `dimension ${dim} is out of range for a tensor of rank ${rank}`);
  return dim < 0 ? dim + count : dim;
}

/** The tensor of `shape` whose element at `index` is that of `x` at `source(index)`. */
export const view = (x: Tensor, shape: readonly Int[], source: (index: Int[]) => readonly Int[]): Tensor =>
  compute(shape, x.dtype, (index) => x.at(source(index)));

/** Of two sizes that must be equal, the one that says more. */
export function sameSize(a: Int, b: Int, what: string): Int {
  demand(isEqual(a, b), () => `${what} differ: ${I.hint(a)} and ${I.hint(b)}`);
  return typeof b === "number" ? b : a;
}

export function broadcastShapes(...shapes: (readonly Int[])[]): Int[] {
  const rank = Math.max(0, ...shapes.map((shape) => shape.length));
  const merge = (a: Int, b: Int): Int => {
    if (a === 1 || b === 1) return a === 1 ? b : a;
    if (I.hint(a) === I.hint(b)) return sameSize(a, b, "sizes");
    const [small, large] = I.hint(a) === 1 ? [a, b] : [b, a];
    demand(isEqual(small, 1), () => `shapes ${shapes.map(showShape).join(" and ")} don't broadcast`);
    return large;
  };
  return range(rank).map((d) => shapes.map((shape) => shape[d - rank + shape.length] ?? 1).reduce(merge));
}

export function broadcastTo(x: Tensor, shape: readonly Int[]): Tensor {
  if (x.rank === shape.length && x.shape.every((size, d) => size === shape[d])) return x;
  const added = shape.length - x.rank;
  const problem = () => `shape ${showShape(x.shape)} doesn't broadcast to ${showShape(shape)}`;
  demand(added >= 0, problem);
  const kept = x.shape.map((size, d) => size !== 1 && isEqual(size, shape[d + added]));
  demand(
    x.shape.every((size, d) => kept[d] || isEqual(size, 1)),
    problem,
  );
  return view(x, shape, (index) => kept.map((keep, d) => (keep ? index[d + added] : 0)));
}

/** One of the sizes may be -1. */
export function reshape(x: Tensor, sizes: readonly Int[]): Tensor {
  const known = I.product(sizes.filter((size) => size !== -1));
  const shape = sizes.map((size) => (size === -1 ? I.div(x.numel, known) : size));
  demand(isEqual(I.product(shape), x.numel), () => `can't view ${showShape(x.shape)} as ${showShape(sizes)}`);
  return view(x, shape, (index) => I.unravel(I.ravel(index, shape), x.shape));
}

export function permute(x: Tensor, dims: readonly number[]): Tensor {
  const order = dims.map((dim) => wrapDim(dim, x.rank));
  demand(order.length === x.rank && new Set(order).size === x.rank, `[${dims}] is no permutation of rank ${x.rank}`);
  return view(
    x,
    order.map((d) => x.shape[d]),
    (index) => range(x.rank).map((d) => index[order.indexOf(d)]),
  );
}

export function transpose(x: Tensor, dim0: number, dim1: number): Tensor {
  const [a, b] = [wrapDim(dim0, x.rank), wrapDim(dim1, x.rank)];
  return x.rank < 2 ? x : permute(x, range(x.rank).with(a, b).with(b, a));
}

export function unsqueeze(x: Tensor, dim: number): Tensor {
  const d = wrapDim(dim, x.rank + 1);
  return view(x, x.shape.toSpliced(d, 0, 1), (index) => index.toSpliced(d, 1));
}

export function narrow(x: Tensor, dim: number, start: Int, length: Int, step: Int = 1): Tensor {
  if (start === 0 && length === x.shape[dim] && step === 1) return x;
  return view(x, x.shape.with(dim, length), (index) => index.with(dim, I.add(start, I.mul(index[dim], step))));
}

/** The first position and the length of a Python slice. */
export function sliceBounds(size: Int, start: Int = 0, end: Int = size, step: Int = 1): [start: Int, length: Int] {
  demand(isLess(0, step), "a slice's step must be positive");
  const clip = (position: Int): Int => {
    if (isLess(position, 0)) return I.max(I.add(position, size), 0);
    // A bound that moves with the inputs is in range in any sane model; a guard keeps the length simple.
    return typeof position === "number" ? I.min(position, size) : isLess(size, position) ? size : position;
  };
  const first = clip(start);
  return [first, I.ceilDiv(I.max(I.sub(clip(end), first), 0), step)];
}

/** A position that may count from the end, checked. */
export function wrapPosition(position: Int, size: Int): Int {
  const wrapped = isLess(position, 0) ? I.add(position, size) : position;
  const inRange = !isLess(wrapped, 0) && isLess(wrapped, size);
  demand(inRange, () => `index ${I.hint(position)} is out of range for size ${I.hint(size)}`);
  return wrapped;
}

export function select(x: Tensor, dim: number, position: Int): Tensor {
  const d = wrapDim(dim, x.rank);
  const at = wrapPosition(position, x.shape[d]);
  return view(x, x.shape.toSpliced(d, 1), (index) => index.toSpliced(d, 0, at));
}

/** An index that the GPU computes. The run is rejected if it is out of range. */
export function checkedIndex(value: Expr, size: Int, negativeFromEnd = false): Int {
  const known = asInt(value);
  if (known !== undefined && isAlwaysWithin(known, size)) return known;
  const wrapped = negativeFromEnd ? value.lt(0).select(value.add(int(size)), value) : value;
  const inRange = wrapped.ge(0).and(wrapped.lt(int(size)));
  const limit = typeof size === "number" ? ` for a dimension of size ${size}` : "";
  return wrapped.check(inRange, `an index is out of range${limit}`).toIndex(size);
}

export function convert(x: Tensor, dtype: DType): Tensor {
  if (x.dtype === dtype) return x;
  return compute(x.shape, dtype, (index) => {
    const value = x.at(index);
    // Exports turn Python scalars into casts of 0-d constants, but PyTorch computes with the scalar unrounded.
    return x.rank === 0 && value.constant !== undefined && isFloat(dtype) ? value : cast(value, dtype);
  });
}

export const filled = (shape: readonly Int[], dtype: DType, value: number): Tensor =>
  compute(shape, dtype, () => constant(value, typeOf(dtype)));

/** The writes that lay `parts` end to end along `dim`. */
export function joinPieces(parts: readonly Tensor[], dim: number): { shape: Int[]; starts: Int[]; pieces: Write[] } {
  const starts: Int[] = [0];
  for (const [p, part] of parts.entries()) starts.push(I.add(starts[p], part.shape[dim]));
  const pieces = parts.map((part, p) =>
    write(part.shape, (index) => ({ index: index.with(dim, I.add(index[dim], starts[p])), value: part.at(index) })),
  );
  return { shape: parts[0].shape.with(dim, starts[parts.length]), starts, pieces };
}

/** More pieces than this are never read through a chain of conditions. */
const MOST_INLINE_PIECES = 4;

export function cat(all: readonly Tensor[], dim: number, dtype = all[0].dtype): Tensor {
  // PyTorch lets a tensor of shape [0] join anything.
  const ranked = all.filter((x) => x.rank !== 1 || x.numel !== 0);
  if (ranked.length === 0) return convert(all[0], dtype);
  const d = wrapDim(dim, ranked[0].rank);
  const merge = (axis: number) => (a: Int, b: Int) => (axis === d ? I.add(a, b) : sameSize(a, b, "cat's sizes"));
  const shape = ranked[0].shape.map((_, axis) => ranked.map((x) => x.shape[axis]).reduce(merge(axis)));
  const parts = ranked.filter((x) => x.numel !== 0).map((x) => convert(x, dtype));
  if (parts.length < 2) return parts[0] ?? filled(shape, dtype, 0);

  const { starts, pieces } = joinPieces(parts, d);
  if (parts.length > MOST_INLINE_PIECES) return new Tensor(shape, dtype, { kind: "written", writes: pieces });
  const element = (index: Int[]): Expr =>
    parts
      .map((part, p) => part.at(index.with(d, I.sub(index[d], starts[p]))))
      .reduceRight((later, value, p) =>
        int(index[d])
          .lt(int(starts[p + 1]))
          .mask(value, later),
      );
  return compute(shape, dtype, element, { pieces });
}
