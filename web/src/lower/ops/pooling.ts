// Pooling over windows, in one to three dimensions, with its gradients.
import { allOf, type Expr, fold, INT_MIN, identity, int } from "../expr.js";
import { demand, isEqual } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, Op, OpTable } from "../op.js";
import { frozen } from "../sort.js";
import { compute, type Tensor } from "../tensor.js";
import { reshape } from "../views.js";
import { coveringWindow, isInside, perDim, tapPositions, type Window, windowCounts, windowOf } from "../windows.js";

/** Links each position in `sizes` to some positions of another tensor, at most one for each tap. */
interface Links {
  sizes: readonly Int[];
  taps: readonly Int[];
  follow(from: readonly Int[], tap: readonly Int[]): { at: Int[]; exists: Expr };
}

interface Pooling {
  /** From a window to the elements under it, and from an element to the windows over it. */
  under: Links;
  over: Links;
  /** What an average divides by. */
  area(window: readonly Int[]): Int;
}

function sliding(sizes: readonly Int[], window: Window, ceil = false, withPadding = true, area?: number): Pooling {
  const { kernel, stride, padding } = window;
  const counts = windowCounts(sizes, window, ceil);
  const follow: Links["follow"] = (from, tap) => {
    const at = tapPositions(from, tap, window);
    return { at, exists: isInside(at, sizes) };
  };
  const extent = (i: Int, d: number): Int => {
    const [start, margin] = [I.sub(I.mul(i, stride[d]), padding[d]), withPadding ? padding[d] : 0];
    return I.sub(I.min(I.add(start, kernel[d]), I.add(sizes[d], margin)), I.max(start, -margin || 0));
  };
  return {
    under: { sizes: counts, taps: kernel, follow },
    over: { sizes, taps: kernel, follow: (from, tap) => coveringWindow(from, tap, counts, window) },
    area: (at) => area ?? I.product(at.map(extent)),
  };
}

/** The cells that cell `i` of `own` meets, when the same length is cut into `other` cells. */
const overlap = (i: Int, own: Int, other: Int): [first: Int, count: Int] => {
  const first = I.div(I.mul(i, other), own);
  return [first, I.sub(I.ceilDiv(I.mul(I.add(i, 1), other), own), first)];
};

const overlaps = (own: readonly Int[], other: readonly Int[]): Links => ({
  sizes: own,
  taps: own.map((size, d) => I.add(I.ceilDiv(other[d], size), I.mod(other[d], size) === 0 ? 0 : 1)),
  follow: (from, tap) => {
    const spans = from.map((i, d) => overlap(i, own[d], other[d]));
    return {
      at: spans.map(([first], d) => I.add(first, tap[d])),
      exists: allOf(spans.map(([, count], d) => int(tap[d]).lt(int(count)))),
    };
  },
});

const adaptive = (sizes: readonly Int[], counts: readonly Int[]): Pooling => ({
  under: overlaps(counts, sizes),
  over: overlaps(sizes, counts),
  area: (at) => I.product(at.map((i, d) => overlap(i, counts[d], sizes[d])[1])),
});

interface Linked {
  /** The index of an element of the linked tensor, and its trailing part. */
  index: Int[];
  at: Int[];
  /** The trailing part of the result's index. */
  from: Int[];
}

/** Combines `term` over the links of each position. The leading dimensions are those of `x`. */
function gather(reducer: "add" | "max", x: Tensor, links: Links, term: (linked: Linked) => Expr, dtype = x.dtype) {
  const leading = x.rank - links.sizes.length;
  return compute([...x.shape.slice(0, leading), ...links.sizes], dtype, (index) =>
    fold(reducer, links.taps, (tap) => {
      const from = index.slice(leading);
      const { at, exists } = links.follow(from, tap);
      const value = term({ index: [...index.slice(0, leading), ...at], at, from });
      return exists.mask(value, identity(reducer, value.type));
    }),
  );
}

function average(x: Tensor, { under, area }: Pooling): Tensor {
  const sums = gather("add", x, under, ({ index }) => x.at(index), x.type === "f32" ? "float32" : x.dtype);
  return compute(sums.shape, x.dtype, (index) => {
    const divisor = int(area(index.slice(-under.sizes.length))).to(x.type);
    return sums.at(index).call(x.type === "f32" ? "quotient" : "trunc_div", divisor);
  });
}

const averageGradient = (gradient: Tensor, { over, area }: Pooling): Tensor =>
  gather("add", gradient, over, ({ index, at }) => gradient.at(index).div(int(area(at)).to("f32")));

function maximum(given: Tensor, { under, over }: Pooling): [values: Tensor, positions: Tensor] {
  const largest = (x: Tensor) => gather("max", x, under, ({ index }) => x.at(index));
  const x = frozen(given);
  const peaks = largest(x);
  // The last NaN wins, and else the first of the largest: their codes are the position and its complement.
  const code = ({ index, at, from }: Linked): Expr => {
    const [value, position] = [x.at(index), int(I.ravel(at, over.sizes))];
    const ordinary = value.eq(peaks.at([...index.slice(0, -from.length), ...from])).select(position.not(), INT_MIN);
    return x.type === "f32" ? value.test("is_nan").select(position, ordinary) : ordinary;
  };
  const codes = gather("max", x, under, code, "int32");
  return [largest(given), compute(codes.shape, "int64", (index) => codes.at(index).max(codes.at(index).not()))];
}

const maximumGradient = (gradient: Tensor, positions: Tensor, { over }: Pooling): Tensor =>
  gather("add", gradient, over, ({ index, from }) =>
    positions
      .at(index)
      .eq(int(I.ravel(from, over.sizes)))
      .select(gradient.at(index), 0),
  );

type Sizes = number[];
type MaxOptions = [kernel: Sizes, stride?: Sizes, padding?: Sizes, dilation?: Sizes, ceil?: boolean];
type AverageOptions = [kernel: Sizes, stride?: Sizes, padding?: Sizes, ceil?: boolean, all?: boolean, area?: number];

const forMax = (x: Tensor, count: number, ...[kernel, stride, padding, dilation, ceil]: MaxOptions): Pooling =>
  sliding(x.shape.slice(-count), windowOf(count, kernel, stride, padding, dilation), ceil);

const forAverage = (x: Tensor, count: number, ...[kernel, stride, padding, ...rest]: AverageOptions): Pooling =>
  sliding(x.shape.slice(-count), windowOf(count, kernel, stride, padding), ...rest);

const maxPool =
  (count: number): Op =>
  (_: Context, x: Tensor, ...options: MaxOptions) =>
    maximum(x, forMax(x, count, ...options));

const averagePool =
  (count: number): Op =>
  (_: Context, x: Tensor, ...options: AverageOptions) =>
    average(x, forAverage(x, count, ...options));

const adaptiveAverage = (_: Context, x: Tensor, counts: Int[]) =>
  average(x, adaptive(x.shape.slice(-counts.length), counts));

const adaptiveMax = (_: Context, x: Tensor, counts: Int[]) =>
  maximum(x, adaptive(x.shape.slice(-counts.length), counts));

/** Sums the overlapping patches in `[..., channels * taps, windows]` back into images. */
function col2im(_: Context, x: Tensor, sizes: Int[], kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) {
  const { under, over } = sliding(sizes, windowOf(2, kernel, stride, padding, dilation));
  const taps = perDim(kernel, 2);
  const [rows, windows] = x.shape.slice(-2);
  demand(isEqual(windows, I.product(under.sizes)), "the number of patches doesn't match the output's size");
  const leading = [...x.shape.slice(0, -2), I.div(rows, I.product(taps))];
  const patches = reshape(x, [...leading, ...taps, ...under.sizes]);
  return compute([...leading, ...sizes], x.dtype, (index) =>
    fold("add", taps, (tap) => {
      const { at, exists } = over.follow(index.slice(-2), tap);
      return exists.mask(patches.at([...index.slice(0, -2), ...tap, ...at]).to(x.type === "f32" ? "f32" : "i32"), 0);
    }),
  );
}

export const POOLING: OpTable = {
  max_pool2d: maxPool(2),
  max_pool2d_with_indices: maxPool(2),
  max_pool3d_with_indices: maxPool(3),
  adaptive_max_pool2d: adaptiveMax,
  adaptive_max_pool3d: adaptiveMax,
  avg_pool1d: averagePool(1),
  avg_pool2d: averagePool(2),
  avg_pool3d: averagePool(3),
  adaptive_avg_pool1d: adaptiveAverage,
  _adaptive_avg_pool2d: adaptiveAverage,
  _adaptive_avg_pool3d: adaptiveAverage,
  col2im,

  avg_pool2d_backward: (_, gradient: Tensor, x: Tensor, ...options: AverageOptions) =>
    averageGradient(gradient, forAverage(x, 2, ...options)),
  _adaptive_avg_pool2d_backward: (_, gradient: Tensor, x: Tensor) =>
    averageGradient(gradient, adaptive(x.shape.slice(-2), gradient.shape.slice(-2))),
  max_pool2d_with_indices_backward: (_, gradient: Tensor, x: Tensor, ...rest: [...Required<MaxOptions>, Tensor]) =>
    maximumGradient(gradient, rest[5], forMax(x, 2, ...(rest.slice(0, 5) as MaxOptions))),
};
