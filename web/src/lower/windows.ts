// Sliding windows over the trailing dimensions of a tensor: convolution and pooling, in any number of dimensions.
import type { DType } from "../graph/graph.js";
import { sameSize } from "./dimensions.js";
import { allOf, type Expr, int, type Operand, within } from "./expr.js";
import { concrete, demand, isLess, showShape } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { contract } from "./matmul.js";
import { pointwise } from "./pointwise.js";
import { range, type Tensor } from "./tensor.js";
import { reshape, unsqueeze } from "./views.js";

export interface Window {
  kernel: readonly number[];
  stride: readonly number[];
  padding: readonly number[];
  dilation: readonly number[];
}

/** One number for each of `count` dimensions; schemas allow a single one for all. */
export const perDim = (values: number | readonly number[], count: number): number[] =>
  range(count).map((d) => [values].flat()[d] ?? [values].flat()[0]);

type Sizes = number | readonly number[];

/** A missing stride is the kernel's size, as in pooling. */
export function windowOf(
  count: number,
  kernel: Sizes,
  stride: Sizes = [],
  padding: Sizes = 0,
  dilation: Sizes = 1,
): Window {
  return {
    kernel: perDim(kernel, count),
    stride: perDim([stride].flat().length ? stride : kernel, count),
    padding: perDim(padding, count),
    dilation: perDim(dilation, count),
  };
}

/** How many windows fit along each dimension. */
export function windowCounts(
  sizes: readonly Int[],
  { kernel, stride, padding, dilation }: Window,
  ceil = false,
): Int[] {
  return sizes.map((size, d) => {
    const room = I.add(size, 2 * padding[d] - dilation[d] * (kernel[d] - 1) - 1);
    const steps = ceil ? I.ceilDiv(room, stride[d]) : I.div(room, stride[d]);
    demand(!isLess(steps, 0), () => `an input of ${showShape(sizes)} is smaller than the window [${kernel}]`);
    // A last window must start inside the input or its leading padding.
    return I.add(ceil ? I.min(steps, I.div(I.add(size, padding[d] - 1), stride[d])) : steps, 1);
  });
}

/** The input positions under tap `tap` of window `at`. They may lie in the padding. */
export const tapPositions = (at: readonly Int[], tap: readonly Int[], { stride, padding, dilation }: Window): Int[] =>
  at.map((i, d) => I.add(I.mul(i, stride[d]), I.mul(tap[d], dilation[d]), -padding[d]));

export const isInside = (positions: readonly Int[], sizes: readonly Int[]): Expr =>
  allOf(positions.map((position, d) => within(position, sizes[d])));

/** The element at `positions` of the trailing dimensions, or `outside`. */
export const padded = (x: Tensor, leading: readonly Int[], positions: readonly Int[], outside: Operand): Expr =>
  isInside(positions, x.shape.slice(leading.length)).mask(x.at([...leading, ...positions]), outside);

/** The inverse of `tapPositions`: the window that covers each position with this tap, and whether there is one. */
export function coveringWindow(
  positions: readonly Int[],
  tap: readonly Int[],
  counts: readonly Int[],
  { stride, padding, dilation }: Window,
): { at: Int[]; exists: Expr } {
  const starts = positions.map((i, d) => I.sub(I.add(i, padding[d]), I.mul(tap[d], dilation[d])));
  const at = starts.map((start, d) => I.div(start, stride[d]));
  return { at, exists: isInside(at, counts).and(allOf(starts.map((start, d) => int(I.mod(start, stride[d])).eq(0)))) };
}

export const channelsLast = (rank: number): number[] => [0, ...range(rank).slice(2), 1];

export interface Convolution extends Omit<Window, "kernel"> {
  groups: number;
  transposed?: boolean;
  outputPadding?: readonly number[];
}

function forward(x: Tensor, weight: Tensor, window: Window, groups: number, dtype: DType): Tensor {
  const [outChannels, groupChannels] = weight.shape;
  sameSize(x.shape[1], I.mul(groupChannels, groups), "the input's and the weight's channels");
  const shape = [x.shape[0], outChannels, ...windowCounts(x.shape.slice(2), window)];
  const factors = ([n, out, ...at]: Int[], [...tap]: Int[]): [Expr, Expr] => {
    const inGroup = tap.pop() as Int;
    const channel = I.add(I.mul(I.div(out, I.div(outChannels, groups)), groupChannels), inGroup);
    return [padded(x, [n, channel], tapPositions(at, tap, window), 0), weight.at([out, inGroup, ...tap])];
  };
  return contract(shape, dtype, [...window.kernel, groupChannels], factors, channelsLast(x.rank));
}

/** Without dilation only every `stride`-th tap meets an input, and which ones depends on the position's phase. */
function transposed(x: Tensor, weight: Tensor, window: Window, conv: Convolution, dtype: DType): Tensor {
  const { kernel, stride, padding, dilation } = window;
  const channels = sameSize(x.shape[1], weight.shape[0], "the input's and the weight's channels");
  const [groupChannels, groupOuts] = [I.div(channels, conv.groups), weight.shape[1]];
  const counts = x.shape.slice(2);
  const extra = perDim(conv.outputPadding ?? 0, counts.length);
  const sizes = counts.map((count, d) =>
    I.add(I.mul(I.sub(count, 1), stride[d]), dilation[d] * (kernel[d] - 1) - 2 * padding[d] + extra[d] + 1),
  );
  const tapStep = stride.map((s, d) => (dilation[d] === 1 ? s : 1));
  const factors = ([n, out, ...positions]: Int[], [...steps]: Int[]): [Expr, Expr] => {
    const channel = I.add(I.mul(I.div(out, groupOuts), groupChannels), steps.pop() as Int);
    const phase = positions.map((i, d) => I.mod(I.add(i, padding[d]), tapStep[d]));
    const tap = steps.map((step, d) => I.add(I.mul(step, tapStep[d]), phase[d]));
    const { at, exists } = coveringWindow(positions, tap, counts, window);
    // start = (position + padding) - phase - step * stride, a multiple of the stride, which the simplifier can't see.
    const direct = positions.map((i, d) => I.sub(I.div(I.add(i, padding[d]), stride[d]), steps[d]));
    const undilated = dilation.every((each) => each === 1);
    const value = undilated ? padded(x, [n, channel], direct, 0) : exists.mask(x.at([n, channel, ...at]), 0);
    const real = isInside(tap, kernel);
    return [real.mask(value, 0), real.mask(weight.at([channel, I.mod(out, groupOuts), ...tap]), 0)];
  };
  const inner = [...kernel.map((size, d) => Math.ceil(size / tapStep[d])), groupChannels];
  return contract([x.shape[0], I.mul(groupOuts, conv.groups), ...sizes], dtype, inner, factors, channelsLast(x.rank));
}

export function convolve(x: Tensor, weight: Tensor, bias: Tensor | undefined, conv: Convolution, dtype: DType): Tensor {
  if (x.rank < weight.rank) {
    const batched = convolve(unsqueeze(x, 0), weight, bias, conv, dtype);
    return reshape(batched, batched.shape.slice(1));
  }
  const window = windowOf(x.rank - 2, weight.shape.slice(2).map(concrete), conv.stride, conv.padding, conv.dilation);
  const sums = conv.transposed
    ? transposed(x, weight, window, conv, dtype)
    : forward(x, weight, window, conv.groups, dtype);
  return bias ? pointwise(dtype, [sums, perChannel(bias, x.rank)], (sum, b) => sum.add(b)) : sums;
}

/** A vector along dimension 1 of a tensor of this rank. */
export const perChannel = (vector: Tensor, rank: number): Tensor =>
  reshape(vector, [vector.numel, ...range(rank - 2).map(() => 1)]);
