// Tensors that rearrange another's elements. They cost no dispatch.
import { wrapDim, wrapPosition } from "./dimensions.js";
import { demand, isEqual, showShape } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { compute, range, type Tensor } from "./tensor.js";

/** The tensor of `shape` whose element at `index` is that of `x` at `source(index)`. */
export const view = (x: Tensor, shape: readonly Int[], source: (index: Int[]) => readonly Int[]): Tensor =>
  compute(shape, x.dtype, (index) => x.at(source(index)));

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

export function select(x: Tensor, dim: number, position: Int): Tensor {
  const d = wrapDim(dim, x.rank);
  const at = wrapPosition(position, x.shape[d]);
  return view(x, x.shape.toSpliced(d, 1), (index) => index.toSpliced(d, 0, at));
}
