// Running totals along a dimension, and the searches in them that place elements of a varying number.
import type { DType } from "../graph/graph.js";
import { checkAgainst } from "./dtypes.js";
import { constant, type Expr, fold, identity, int } from "./expr.js";
import { isEqual } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import type { Context } from "./op.js";
import { convert, filled, floats, pointwise } from "./pointwise.js";
import { compute, stored, type Tensor } from "./tensor.js";
import { reshape, select } from "./views.js";

export type Combiner = "add" | "mul" | "max" | "min";

/** Up to this many steps, quadratic work in one dispatch beats linear work in several. */
export const SMALL_WORK = 2 ** 20;
const BLOCK = 16;

/** Element `i` along `dim` combines elements 0 to `i`. Floats give a float32, all else an int32. */
export function scan(combiner: Combiner, x: Tensor, dim: number): Tensor {
  if (x.rank === 0) return x;
  const [length, type] = [x.shape[dim], x.type === "f32" ? x.type : ("i32" as const)];
  const dtype = type === "f32" ? "float32" : "int32";
  const nothing = identity(combiner, type);
  const span = (index: Int[], first: Int, count: Int, last: Int): Expr =>
    fold(combiner, [count], ([offset]) => {
      const position = I.add(first, offset);
      return int(position)
        .le(int(last))
        .mask(x.at(index.with(dim, position)).to(type), nothing);
    });
  if (I.highest(length) <= 2 * BLOCK || I.highest(length) * I.highest(x.numel) <= SMALL_WORK)
    return compute(x.shape, dtype, (index) => span(index, 0, length, index[dim]));

  const totals = compute(x.shape.with(dim, I.ceilDiv(length, BLOCK)), dtype, (index) =>
    span(index, I.mul(index[dim], BLOCK), BLOCK, I.sub(length, 1)),
  );
  const upToBlock = stored(scan(combiner, stored(totals), dim));
  return compute(x.shape, dtype, (index) => {
    const block = I.div(index[dim], BLOCK);
    const before = int(block)
      .gt(0)
      .mask(upToBlock.at(index.with(dim, I.sub(block, 1))), nothing);
    return before[combiner](span(index, I.mul(block, BLOCK), BLOCK, index[dim]));
  });
}

/** Sums or products in `dtype`. An int64 that the GPU can't hold rejects the run. */
export function accumulated(x: Tensor, dtype: DType, accumulate: (terms: Tensor) => Tensor): Tensor {
  const result = accumulate(convert(x, dtype));
  if (dtype !== "int64" || x.dtype === "bool") return result;
  const estimate = accumulate(floats([convert(x, dtype)], (value) => value));
  return compute(result.shape, dtype, (index) => checkAgainst(result.at(index), estimate.at(index)));
}

/** By bisection, how many of the first `length` positions pass a test that fails from some position on. */
export function countPassing(length: Int, passes: (position: Int) => Expr): Expr {
  let count = constant(0, "i32");
  for (let step = 2 ** Math.floor(Math.log2(I.highest(length))); step >= 1; step /= 2) {
    const further = count.add(step);
    const position = further.min(int(length)).sub(1).max(0).toIndex(length);
    count = further.le(int(length)).and(passes(position)).select(further, count);
  }
  return count;
}

/** Each position of a vector, as many times as its element says. A total that isn't given costs a read-back. */
export function repeatPositions({ read }: Context, repeats: Tensor, given?: Int): Tensor {
  const length = repeats.numel;
  if (length === 0) return filled([0], "int64", 0);
  const counts = pointwise("int32", [repeats], (count) => count.check(count.ge(0), "a count is negative"));
  const ends = stored(scan("add", repeats.dtype === "bool" ? repeats : counts, 0));
  const sum = select(ends, 0, -1);
  const total = given ?? (read(sum, repeats.dtype === "bool" ? I.highest(length) : undefined) as Int);
  return compute([isEqual(total, 0) ? 0 : total], "int64", ([i]) =>
    countPassing(length, (position) => ends.at([position]).le(int(i))).check(
      sum.at([]).eq(int(total)),
      "output_size is not the sum of the repeats",
    ),
  );
}

/** The row-major positions of the nonzero elements. */
export function nonzeroPositions(context: Context, x: Tensor): Tensor {
  const flags = pointwise("bool", [x], (value) => value);
  return stored(repeatPositions(context, reshape(flags, [x.numel])));
}
