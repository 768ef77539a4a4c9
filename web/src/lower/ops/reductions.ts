// Sums, extremes, moments and distances along dimensions.
import { type Expr, int } from "../expr.js";
import { demand, isEqual } from "../guards.js";
import * as I from "../int.js";
import type { Context, Op, OpTable, Scalar } from "../op.js";
import { convert, filled, floats } from "../pointwise.js";
import { any, countOf, type Dims, dimsOf, dropDims, mean, moments, reduce } from "../reduce.js";
import { accumulated } from "../scan.js";
import { findExtreme, placed } from "../sort.js";
import { type Tensor, write } from "../tensor.js";
import { reshape, unsqueeze } from "../views.js";

function checkNotEmpty(reducer: "max" | "min", x: Tensor, dims: readonly number[]): void {
  demand(!isEqual(countOf(x, dims), 0), `there is no ${reducer}imum of no elements`);
}

/** An op of the form `(x, dims, keepdim)`. An overload over everything has only a dtype after `x`. */
const along =
  (reduction: (x: Tensor, dims: number[], context: Context) => Tensor) =>
  (context: Context, x: Tensor, given?: Dims, keep?: boolean): Tensor => {
    const dims = dimsOf(x, keep === undefined ? [] : given);
    return dropDims(reduction(x, dims, context), dims, keep);
  };

const total = (reducer: "add" | "mul") =>
  along((x, dims, { dtype }) => accumulated(x, dtype, (terms) => reduce(reducer, terms, dims)));

const extreme = (reducer: "max" | "min") =>
  along((x, dims) => {
    checkNotEmpty(reducer, x, dims);
    return reduce(reducer, x, dims);
  });

/** The extremes and their positions: along `dim`, or else among all the elements in row-major order. */
function locate(reducer: "max" | "min", x: Tensor, dim?: number, keep = false): Tensor[] {
  const dims = dimsOf(x, dim);
  checkNotEmpty(reducer, x, dims);
  if (x.rank === 0) return [x, filled([], "int64", 0)];
  const found = dim === undefined ? findExtreme(reducer, reshape(x, [-1]), 0) : findExtreme(reducer, x, dims[0]);
  const kept = x.shape.map((size, d) => (dims.includes(d) ? 1 : size));
  return found.map((each) => dropDims(reshape(each, kept), dims, keep));
}

const extremeAndPosition =
  (reducer: "max" | "min"): Op =>
  (context: Context, x: Tensor, dim?: number, keep?: boolean) =>
    dim === undefined ? extreme(reducer)(context, x) : locate(reducer, x, dim, keep);

/** `correction` is subtracted from the count; the older overload gives it as a bool. */
function varianceAndMean(_: Context, x: Tensor, given?: Dims, correction: Scalar = 1, keep = false): Tensor[] {
  const dims = dimsOf(x, given);
  const { mean: centre, variance } = moments(x, dims, correction);
  return [variance, centre].map((each) => dropDims(each, dims, keep));
}

/** The p-norm of the difference between each row of `a` and each row of `b`. */
function distances(a: Tensor, b: Tensor, p: number): Tensor {
  const power = (x: Expr, exponent: number): Expr =>
    exponent === 1 ? x : exponent === 2 ? x.square() : exponent === 0.5 ? x.call("sqrt") : x.call("power", exponent);
  const finite = p > 0 && p < Infinity;
  const terms = floats([unsqueeze(a, -2), unsqueeze(b, -3)], (x, y) => {
    const gap = x.sub(y).call("abs");
    return finite ? power(gap, p) : p === 0 ? gap.ne(0) : gap;
  });
  const last = [terms.rank - 1];
  const sums = dropDims(reduce(p === Infinity ? "max" : "add", terms, last), last);
  return floats([sums], (sum) => (finite ? power(sum, 1 / p) : sum.max(0)));
}

/** The distances above the diagonal, row by row. */
function pairDistances(_: Context, x: Tensor, p = 2): Tensor {
  const [all, n] = [distances(x, x, p), x.shape[0]];
  const pairsBefore = (row: I.Int) => I.sub(I.mul(row, n), I.div(I.mul(row, I.add(row, 1)), 2));
  const pairs = write(all.shape, ([i, j]) => ({
    index: [I.add(pairsBefore(i), I.sub(j, i), -1)],
    value: all.at([i, j]),
    when: int(i).lt(int(j)),
  }));
  return placed([pairsBefore(n)], "float32", pairs);
}

export const REDUCTIONS: OpTable = {
  sum: total("add"),
  prod: total("mul"),
  mean: along((x, dims, { dtype }) => mean(convert(x, dtype), dims)),
  amax: extreme("max"),
  amin: extreme("min"),
  max: extremeAndPosition("max"),
  min: extremeAndPosition("min"),
  argmax: (_, x: Tensor, dim?: number, keep?: boolean) => locate("max", x, dim, keep)[1],
  argmin: (_, x: Tensor, dim?: number, keep?: boolean) => locate("min", x, dim, keep)[1],
  // Here alone an empty list means no dimension.
  any: (context, x: Tensor, dims?: Dims, keep?: boolean) =>
    Array.isArray(dims) && dims.length === 0 ? convert(x, "bool") : along(any)(context, x, dims, keep),
  var: varianceAndMean,
  var_mean: varianceAndMean,
  _cdist_forward: (_, a: Tensor, b: Tensor, p: number) => distances(a, b, p),
  _pdist_forward: pairDistances,
};
