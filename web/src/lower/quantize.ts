// Affine quantization: `real = (integer - zero) * scale`, with one scale and zero point for each block of elements.
import type { DType } from "../graph/graph.js";
import { wrapDim } from "./dimensions.js";
import { constant, int } from "./expr.js";
import { demand, isEqual, isLess, showShape } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { commonType, floats, type Operand, pointwise } from "./pointwise.js";
import { reduce } from "./reduce.js";
import { compute, inputsOf, range, Tensor } from "./tensor.js";
import { narrow, reshape, view } from "./views.js";

export interface Levels {
  scale: Operand;
  zero?: Operand;
  /** The sizes of a block. By default the whole tensor is one. */
  block?: readonly Int[];
}

export type Bounds = readonly [low: Operand, high: Operand];

export const INT8: Bounds = [-128, 127];

/** Blocks that are the slices along `axis`. */
export const channelBlock = (x: Tensor, axis: number): Int[] => x.shape.with(wrapDim(axis, x.rank), 1);

/** Blocks that are runs of `group` elements along the last dimension. */
export const groupBlock = (x: Tensor, group: Int = x.shape[x.rank - 1]): Int[] =>
  x.shape.map((): Int => 1).with(-1, group);

/** How many blocks lie along each dimension. The last may be short. */
export function blockCounts({ shape }: Tensor, block: readonly Int[]): Int[] {
  demand(
    block.length === shape.length && block.every((size) => isLess(0, size)),
    () => `blocks of ${showShape(block)} don't fit a tensor of ${showShape(shape)}`,
  );
  return shape.map((size, d) => (size === block[d] ? 1 : I.ceilDiv(size, block[d])));
}

/** The parameter of the block that each element of `x` lies in. */
export function perBlock(parameter: Operand, x: Tensor, block?: readonly Int[]): Operand {
  if (!(parameter instanceof Tensor)) return parameter;
  if (parameter.numel === 0) return 0;
  if (!block) return reshape(parameter, []);
  const grid = reshape(parameter, blockCounts(x, block));
  return view(grid, x.shape, (index) => index.map((i, d) => (grid.shape[d] === 1 ? 0 : I.div(i, block[d]))));
}

/** A constant, or what a step or two of unpacking make of one. */
const isWeight = (x: Tensor, steps = 3): boolean =>
  x.source.kind === "constant" ||
  (x.source.kind === "computed" && steps > 0 && inputsOf(x).every((input) => isWeight(input, steps - 1)));

/**
 * Each step is rounded as in PyTorch. Left free, a driver computes `fma(x, scale, -zero * scale)`, which misses zero,
 * and fuses that into the next op. Either moves the ties of a later `quantize`.
 */
export function dequantize(x: Tensor, { scale, zero = 0, block }: Levels, dtype: DType = "float32"): Tensor {
  const origin = perBlock(zero, x, block);
  const type = x.dtype === "int32" ? "f32" : commonType([x, origin]);
  const steps = origin === 0 ? x : pointwise("float32", [x, origin], (value, z) => value.sub(z).settled(), type);
  // Weights go into sums, whose rounding is free anyway, and a product's inner loop unpacks them.
  const isFree = block && isWeight(x);
  return pointwise(
    dtype,
    [steps, perBlock(scale, x, block)],
    (n, s) => (isFree ? n.mul(s) : n.mul(s).settled()),
    "f32",
  );
}

/** Multiplies by the scale's reciprocal as PyTorch does, since dividing would round some ties the other way. */
export function quantize(x: Tensor, { scale, zero = 0, block }: Levels, bounds: Bounds, dtype: DType): Tensor {
  const inverse =
    typeof scale === "number" ? 1 / scale : floats([scale], (s) => constant(1, "f32").call("quotient", s));
  const operands = [x, perBlock(inverse, x, block), perBlock(zero, x, block), ...bounds];
  return pointwise(
    dtype,
    operands,
    (value, by, z, lo, hi) => value.settled().mul(by).call("round").add(z).max(lo).min(hi),
    "f32",
  );
}

/** The least and the greatest of zero and each block's elements. */
export function blockRanges(x: Tensor, block: readonly Int[]): [least: Tensor, greatest: Tensor] {
  const counts = blockCounts(x, block);
  const blocks = reshape(
    x,
    counts.flatMap((count, d) => [count, block[d]]),
  );
  const inner = range(x.rank).map((d) => 2 * d + 1);
  const extreme = (side: "min" | "max") => floats([reshape(reduce(side, blocks, inner), counts)], (v) => v[side](0));
  return [extreme("min"), extreme("max")];
}

/** The scales and zero points at which `low` to `high` span each block's range. */
export function spanningLevels(x: Tensor, block: readonly Int[], [low, high]: Bounds, eps: Operand): [Tensor, Tensor] {
  const [least, greatest] = blockRanges(x, block);
  const scale = floats([least, greatest, low, high, eps], (a, b, lo, hi, e) =>
    b.sub(a).call("quotient", hi.sub(lo)).max(e),
  );
  const zero = floats([least, scale, low, high], (a, s, lo, hi) =>
    lo.sub(a.call("quotient", s).call("round")).max(lo).min(hi),
  );
  return [scale, zero];
}

export interface Packing {
  bits?: 2 | 4;
  /** Whether a byte's first element is in its highest bits. */
  highFirst?: boolean;
  /** The length of a row without its padding. */
  columns?: Int;
}

/** The signed integers in a matrix of bytes, each stored with half its range added. */
export function unpack(packed: Tensor, { bits = 4, highFirst = false, columns }: Packing = {}): Tensor {
  const perByte = 8 / bits;
  demand(packed.rank === 2, "a packed weight is not a matrix");
  const whole = compute([packed.shape[0], I.mul(packed.shape[1], perByte)], "int8", ([row, column]) => {
    const place = I.mul(I.mod(column, perByte), bits);
    const shifted = packed
      .at([row, I.div(column, perByte)])
      .call("shift_right", int(highFirst ? I.sub(8 - bits, place) : place));
    return shifted.and(2 ** bits - 1).sub(2 ** (bits - 1));
  });
  return columns === undefined ? whole : unpadded(whole, columns);
}

/** The first `size` elements of each row. Exporters pad rows to suit their own kernels. */
export function unpadded(x: Tensor, size: Int): Tensor {
  const stored = x.shape[x.rank - 1];
  demand(!isLess(stored, size), () => `a weight of ${showShape(x.shape)} lacks rows of ${I.hint(size)}`);
  return isEqual(stored, size) ? x : narrow(x, x.rank - 1, 0, size);
}

/** A matrix with one scale for each row, or for each of a row's equal groups. */
export function dequantizeRows(weight: Tensor, scale: Tensor, zero?: Tensor, dtype?: DType): Tensor {
  const group = I.ceilDiv(weight.shape[1], scale.shape[1] ?? 1);
  return dequantize(weight, { scale, zero, block: scale.numel === 1 ? undefined : [1, group] }, dtype);
}
