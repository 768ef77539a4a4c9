// Resizing, and sampling at computed coordinates.
import { allOf, constant, type Expr, float, fold, INT_MAX, int } from "../expr.js";
import { demand, isEqual, isLess } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, Op, OpTable } from "../op.js";
import { floats } from "../pointwise.js";
import { reduce } from "../reduce.js";
import { hasExactReciprocal } from "../simplify.js";
import { compute, stored, type Tensor } from "../tensor.js";
import { view } from "../views.js";

/** One dimension of a resize. A factor that was asked for counts, rather than the ratio of the sizes. */
interface Axis {
  from: Int;
  to: Int;
  factor?: number;
}

/** Overloads give the factors as one list, without the sizes, or one by one after them. */
function axesOf({ derive }: Context, x: Tensor, sizes: Int[] | undefined, given: (number | number[])[]): Axis[] {
  const factors = given.flat();
  return x.shape.slice(2).map((from, d) => {
    const factor = factors[d] || undefined;
    if (sizes) return { from, to: sizes[d], factor };
    demand(factor, "it needs sizes or factors");
    const to = Number.isInteger(factor) ? I.mul(from, factor) : derive("int", [from], (n) => Math.floor(n * factor));
    return { from, to: to as Int, factor };
  });
}

const resized = (x: Tensor, axes: readonly Axis[]): Int[] => [...x.shape.slice(0, 2), ...axes.map((axis) => axis.to)];

/** The distance in the input between neighbours in the output. */
function spacing({ from, to, factor }: Axis, alignCorners = false): Expr {
  if (alignCorners)
    return float(I.sub(from, 1))
      .call("quotient", float(I.max(I.sub(to, 1), 1)))
      .mul(int(to).gt(1).to("f32"));
  return factor ? constant(1 / factor, "f32") : float(from).call("quotient", float(to));
}

/** PyTorch's choice, which float32 rounding decides. A power of two needs no rounding, and keeps the result a view. */
function nearestSource(axis: Axis, i: Int, isSmall: () => boolean): Int {
  const { from, to, factor } = axis;
  const step = spacing(axis);
  // For small results, PyTorch goes by the sizes where they are equal or double, whatever the factor.
  const times = hasExactReciprocal(step.constant)
    ? 1 / (step.constant as number)
    : [1, 2].find((n) => isEqual(to, I.mul(from, n)) && (!factor || isSmall()));
  if (!times) return I.min(float(i).mul(step).to("i32").toIndex(INT_MAX), I.sub(from, 1));
  return I.min(times < 1 ? I.mul(i, 1 / times) : I.div(i, times), I.sub(from, 1));
}

function nearest(context: Context, x: Tensor, sizes: Int[] | undefined, ...factors: (number | number[])[]): Tensor {
  const axes = axesOf(context, x, sizes, factors);
  const isSmall = () => !isLess(128, I.add(...axes.map((axis) => axis.to)));
  return view(x, resized(x, axes), ([n, c, ...at]) => [n, c, ...at.map((i, d) => nearestSource(axes[d], i, isSmall))]);
}

/** An element along one dimension and its share in the result. */
interface Tap {
  at: Int;
  weight: Expr;
  exists?: Expr;
}

/** The weighted sum over every choice of one tap for each further dimension. */
function blend(x: Tensor, index: readonly Int[], taps: readonly Tap[][], conditions: Expr[] = []): Expr {
  if (taps.length === 0) return allOf(conditions).select(x.at(index).to("f32"), 0);
  return taps[0]
    .map(({ at, weight, exists }) =>
      blend(x, [...index, at], taps.slice(1), exists ? [...conditions, exists] : conditions).mul(weight),
    )
    .reduce((sum, term) => sum.add(term));
}

const clamped = (position: Expr, size: Int): Int =>
  position
    .to("i32")
    .max(0)
    .min(int(I.sub(size, 1)))
    .toIndex(size);

/** The cubic convolution kernel at a distance of up to 1, and of 1 to 2. */
const cubicNear = (x: Expr, a: number): Expr =>
  x
    .mul(a + 2)
    .sub(a + 3)
    .mul(x)
    .mul(x)
    .add(1);
const cubicFar = (x: Expr, a: number): Expr => x.sub(5).mul(x).add(8).mul(x).sub(4).mul(a);

/** The whole positions around a coordinate, with their weights. */
function neighbours(coordinate: Expr, cubic: boolean): { position: Expr; weight: Expr }[] {
  const below = coordinate.call("floor");
  const [t, rest] = [coordinate.sub(below), below.add(1).sub(coordinate)];
  const weights = cubic
    ? [cubicFar(t.add(1), -0.75), cubicNear(t, -0.75), cubicNear(rest, -0.75), cubicFar(rest.add(1), -0.75)]
    : [rest, t];
  return weights.map((weight, i) => ({ position: below.add(i - +cubic), weight }));
}

/** As PyTorch has them for 8-bit images: with as many binary places as leave the largest within 15 bits. */
function inFixedPoint(weights: Tensor): Tensor {
  return floats([weights, reduce("max", weights, [0, 1])], (weight, largest) => {
    const places = float(32767.5).div(largest).call("log2").call("ceil").sub(1).min(22);
    const unit = float(2).call("power", places);
    return weight.mul(unit).add(weight.lt(0).select(-0.5, 0.5)).call("trunc").call("quotient", unit);
  });
}

/** Element `i` of a result is the weighted mean of `count` neighbours in the input, from the whole position `start` on. */
interface Filter {
  count: Int;
  start(i: Int): Expr;
  weight(i: Int, start: Expr, tap: Int): Expr;
}

function resample(image: Tensor, dim: number, { from, to: size }: Axis, { count, start, weight }: Filter): Tensor {
  // Two kernels may round a position differently, and the weights would then be one tap off.
  const starts = stored(compute([size], "float32", ([i]) => start(i)));
  const raw = compute([size, count], "float32", ([i, tap]) => weight(i, starts.at([i]), tap));
  const shares = floats([raw, reduce("add", raw, [1])], (each, all) => all.eq(0).select(0, each.div(all)));
  const weights = stored(image.type === "f32" ? shares : inFixedPoint(shares));
  return compute(image.shape.with(dim, size), image.dtype, (index) => {
    const sum = fold("add", [count], ([tap]) => {
      const at = clamped(starts.at([index[dim]]).add(float(tap)), from);
      const [share, value] = [weights.at([index[dim], tap]), image.at(index.with(dim, at))];
      return share.eq(0).select(0, value.to("f32").mul(share));
    });
    return image.type === "f32" ? sum : sum.max(0).min(255).add(0.5);
  });
}

/** Resizes each dimension that changes in turn, from the last one back. */
const separably = (x: Tensor, axes: readonly Axis[], pass: (image: Tensor, axis: Axis, dim: number) => Tensor) =>
  axes.reduceRight((image, axis, d) => (isEqual(axis.from, axis.to) ? image : pass(image, axis, d + 2)), x);

function bilinear(context: Context, x: Tensor, sizes: Int[] | undefined, align: boolean, ...factors: number[]) {
  const axes = axesOf(context, x, sizes, factors);
  const coordinate = (axis: Axis, i: Int) => {
    const step = spacing(axis, align);
    return align ? float(i).mul(step) : float(i).add(0.5).mul(step).sub(0.5).max(0);
  };
  // An 8-bit image is rounded after each dimension.
  if (x.type !== "f32")
    return separably(x, axes, (image, axis, dim) =>
      resample(image, dim, axis, {
        count: 2,
        start: (i) => coordinate(axis, i).call("floor"),
        weight: (i, start, tap) =>
          start
            .add(float(I.sub(1, tap)))
            .sub(coordinate(axis, i))
            .call("abs"),
      }),
    );
  const taps = (axis: Axis, i: Int): Tap[] =>
    isEqual(axis.from, axis.to)
      ? [{ at: i, weight: float(1) }]
      : neighbours(coordinate(axis, i), false).map(({ position, weight }) => ({
          at: clamped(position, axis.from),
          weight,
        }));
  return compute(resized(x, axes), x.dtype, ([n, c, ...at]) =>
    blend(
      x,
      [n, c],
      at.map((i, d) => taps(axes[d], i)),
    ),
  );
}

/** A filter that widens as it shrinks an image, so that every input element counts. */
const antialiased =
  (radius: number, filter: (distance: Expr) => Expr): Op =>
  (context: Context, x: Tensor, sizes: Int[] | undefined, align: boolean, ...factors: number[]) =>
    separably(x, axesOf(context, x, sizes, factors), (image, axis, dim) => {
      const { from, to, factor } = axis;
      const widest = (a: number, b: number) => (align ? (a - 1) / Math.max(b - 1, 1) : factor ? 1 / factor : a / b);
      const count = context.derive("int", [from, to], (a, b) => 2 * Math.ceil(radius * Math.max(widest(a, b), 1)) + 1);
      const [step, width] = [spacing(axis, align), spacing(axis, align).max(1)];
      const centre = (i: Int) => float(i).add(0.5).mul(step);
      return resample(image, dim, axis, {
        count: count as Int,
        start: (i) => centre(i).sub(width.mul(radius)).add(0.5).call("floor").max(0),
        weight(i, start, tap) {
          const source = start.add(float(tap));
          const distance = source.add(0.5).sub(centre(i)).div(width).call("abs");
          return source.lt(float(from)).and(distance.lt(radius)).select(filter(distance), 0);
        },
      });
    });

const [NEAREST, BICUBIC] = [1, 2];
const [ZEROS, REFLECTION] = [0, 2];

/** Brings a coordinate into a dimension as the padding mode says. */
function padCoordinate(coordinate: Expr, size: Int, mode: number, align: boolean): Expr {
  if (mode === ZEROS) return coordinate;
  const last = float(I.sub(size, 1));
  if (mode !== REFLECTION) return coordinate.max(0).min(last);
  const [edge, span] = align ? [0, last] : [0.5, float(size)];
  const phase = coordinate.add(edge).call("abs").call("fmod", span.mul(2).max(1));
  return span.sub(phase.sub(span).call("abs")).sub(edge).max(0).min(last);
}

function gridSample(_: Context, x: Tensor, grid: Tensor, mode: number, padding: number, align: boolean): Tensor {
  const sizes = x.shape.slice(2);
  const taps = (relative: Expr, size: Int): Tap[] => {
    const fraction = relative.add(1).mul(0.5);
    const free = align ? fraction.mul(float(I.sub(size, 1))) : fraction.mul(float(size)).sub(0.5);
    const pad = (coordinate: Expr) => padCoordinate(coordinate, size, padding, align);
    const around =
      mode === NEAREST
        ? [{ position: pad(free).call("round"), weight: float(1) }]
        : mode === BICUBIC
          ? neighbours(free, true).map(({ position, weight }) => ({ position: pad(position), weight }))
          : neighbours(pad(free), false);
    return around.map(({ position, weight }) => ({
      at: clamped(position, size),
      weight,
      exists: position.ge(0).and(position.lt(float(size))),
    }));
  };
  // The grid lists a point's coordinates from the last dimension back.
  return compute([...x.shape.slice(0, 2), ...grid.shape.slice(1, -1)], x.dtype, ([n, c, ...at]) =>
    blend(
      x,
      [n, c],
      sizes.map((size, d) => taps(grid.at([n, ...at, sizes.length - 1 - d]), size)),
    ),
  );
}

export const RESAMPLING: OpTable = {
  upsample_nearest2d: nearest,
  upsample_bilinear2d: bilinear,
  _upsample_bilinear2d_aa: antialiased(1, (distance) => distance.neg().add(1)),
  _upsample_bicubic2d_aa: antialiased(2, (x) => x.lt(1).select(cubicNear(x, -0.5), cubicFar(x, -0.5))),
  grid_sampler_2d: gridSample,
  grid_sampler_3d: gridSample,
};
