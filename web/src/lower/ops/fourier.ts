// Discrete Fourier transforms of any length. A complex tensor has a last dimension of 2: real and imaginary.
import { WebPteError } from "../../errors.js";
import { wrapDim } from "../dimensions.js";
import { type Expr, float, fold, int } from "../expr.js";
import { concrete } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { OpTable } from "../op.js";
import { floats } from "../pointwise.js";
import { compute, range, stored, type Tensor } from "../tensor.js";
import { narrow, permute, reshape, select, transpose } from "../views.js";

/** A pass sums this many terms if the length allows it. Past the largest prime, a convolution is cheaper. */
const [RADIX, LARGEST_PRIME] = [16, 127];
/** The squares in `chirp` stay within 32 bits up to this length. */
const LONGEST_CHIRP = 700_000;

/** `[count, 2]`: the points of the unit circle at `step(i)` of `steps` equal steps clockwise. */
function unitCircle(count: number, steps: number, step: (i: Int) => Int): Tensor {
  const point = ([i, part]: Int[]): Expr => {
    // The nearest quarter turn is taken out in integers, so that the axes are exact.
    const quarters = I.div(I.add(I.mul(step(i), 4), steps >> 1), steps);
    const angle = float(I.sub(I.mul(step(i), 4), I.mul(quarters, steps))).mul(Math.PI / (2 * steps));
    const phase = I.mod(I.add(quarters, part), 4);
    const value = int(I.mod(phase, 2)).eq(0).select(angle.call("cos"), angle.call("sin").neg());
    return int(phase).lt(2).select(value, value.neg());
  };
  return compute([count, 2], "float32", point, { keep: true });
}

/** One part of the product of two complex elements. */
function times(a: Tensor, at: readonly Int[], b: Tensor, bAt: readonly Int[], part: Int): Expr {
  const crossed = a.at([...at, 1]).mul(b.at([...bAt, I.sub(1, part)]));
  return a
    .at([...at, 0])
    .mul(b.at([...bAt, part]))
    .add(int(part).eq(0).select(crossed.neg(), crossed));
}

const conjugate = (x: Tensor): Tensor =>
  compute(x.shape, "float32", (index) =>
    int(index[x.rank - 1])
      .eq(0)
      .select(x.at(index), x.at(index).neg()),
  );

/** Each of the first `length` elements of a row times that of `factors`; zeros follow up to `padded`. */
const modulated = (x: Tensor, factors: Tensor, length: number, padded = length): Tensor =>
  compute([x.shape[0], padded, 2], "float32", ([row, k, part]) =>
    int(k)
      .lt(length)
      .mask(times(x, [row, k], factors, [k], part), 0),
  );

/** Bluestein's method: the transform as a convolution, done by transforms of a power of two. */
function byConvolution(x: Tensor, length: number): Tensor {
  if (length > LONGEST_CHIRP)
    throw new WebPteError("limit", `a length of ${length} with no small factor is too long: pad it to a power of two`);
  const period = 2 * length;
  const square = (k: Int) =>
    I.mod(I.add(I.mul(I.mod(I.mul(k, I.div(k, 256)), period), 256), I.mul(k, I.mod(k, 256))), period);
  const [chirp, padded] = [unitCircle(length, period, square), 2 ** Math.ceil(Math.log2(period))];
  const filter = compute([1, padded, 2], "float32", ([, k, part]) => {
    const distance = I.min(k, I.sub(padded, k));
    return int(distance)
      .lt(length)
      .mask(chirp.at([distance, part]), 0);
  });
  const response = floats([select(transformRows(conjugate(filter), padded), 0, 0)], (value) => value.mul(1 / padded));
  const spectrum = modulated(transformRows(modulated(x, chirp, length, padded), padded), response, padded);
  return modulated(conjugate(transformRows(conjugate(spectrum), padded)), chirp, length);
}

/** The forward transform of each row of `[rows, length, 2]`, by mixed-radix Cooley-Tukey. */
function transformRows(x: Tensor, length: number): Tensor {
  if (length === 1) return x;
  const factors = range(LARGEST_PRIME + 1).filter((n) => n > 1 && length % n === 0);
  const radix = factors.findLast((n) => n <= RADIX) ?? factors[0];
  if (!radix) return byConvolution(x, length);
  const [rows, rest] = [x.shape[0], length / radix];
  const strided = reshape(permute(reshape(x, [rows, rest, radix, 2]), [0, 2, 1, 3]), [I.mul(rows, radix), rest, 2]);
  const [parts, roots] = [transformRows(strided, rest), unitCircle(length, length, (i) => i)];
  return stored(
    compute([rows, length, 2], "float32", ([row, k, part]) =>
      fold("add", [radix], ([j]) =>
        times(parts, [I.add(I.mul(row, radix), j), I.mod(k, rest)], roots, [I.mod(I.mul(j, k), length)], part),
      ),
    ),
  );
}

/** `normalization` is 0 for none, 1 to divide by the root of the length, and 2 by the length. */
function transform(x: Tensor, dims: readonly number[], normalization: number, forward: boolean): Tensor {
  if (x.numel === 0) return x;
  if (!forward) return conjugate(transform(conjugate(x), dims, normalization, true));
  return dims.reduce((signal, dim) => {
    const [moved, length] = [transpose(signal, dim, -2), concrete(signal.shape[dim])];
    const rows = transformRows(reshape(moved, [-1, length, 2]), length);
    const scaled = floats([rows], (value) => value.mul(length ** (-normalization / 2)));
    return transpose(reshape(scaled, moved.shape), dim, -2);
  }, x);
}

function fromReal(x: Tensor, dims: readonly number[], normalization: number, onesided: boolean): Tensor {
  const last = dims[dims.length - 1];
  const complex = compute([...x.shape, 2], "float32", (index) =>
    int(index[x.rank])
      .eq(0)
      .select(x.at(index.slice(0, -1)), 0),
  );
  const whole = transform(complex, [last], normalization, true);
  const kept = onesided ? narrow(whole, last, 0, I.add(I.div(x.shape[last], 2), 1)) : whole;
  return transform(kept, dims.slice(0, -1), normalization, true);
}

/** The half of the spectrum that isn't given mirrors the other. */
function toReal(x: Tensor, dims: readonly number[], normalization: number, length: Int): Tensor {
  const last = dims[dims.length - 1];
  const half = transform(x, dims.slice(0, -1), normalization, false);
  const whole = compute(x.shape.with(last, length), "float32", (index) => {
    const [k, mirrored] = [index[last], I.sub(length, index[last])];
    const value = half.at(index.with(last, I.min(k, mirrored)));
    return int(mirrored)
      .lt(int(k))
      .and(int(index[x.rank - 1]).eq(1))
      .select(value.neg(), value);
  });
  return select(transform(whole, [last], normalization, false), -1, 0);
}

const wrapAll = (dims: readonly number[], rank: number): number[] => dims.map((dim) => wrapDim(dim, rank));

export const FOURIER: OpTable = {
  _fft_r2c: (_, x: Tensor, dims: number[], normalization: number, onesided: boolean) =>
    fromReal(x, wrapAll(dims, x.rank), normalization, onesided),
  _fft_c2r: (_, x: Tensor, dims: number[], normalization: number, length: Int) =>
    toReal(x, wrapAll(dims, x.rank - 1), normalization, length),
  _fft_c2c: (_, x: Tensor, dims: number[], normalization: number, forward: boolean) =>
    transform(x, wrapAll(dims, x.rank - 1), normalization, forward),
  view_as_real: (_, x: Tensor) => x,
  view_as_complex: (_, x: Tensor) => x,
};
