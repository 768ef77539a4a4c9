// Tensors made from scalars, and copies.
import { WebPteError } from "../../errors.js";
import { cast, isFloat, isInteger, isWide, OVERFLOW } from "../dtypes.js";
import { float, HostFloat, int } from "../expr.js";
import { demand, isEqual, isLess } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable, Scalar } from "../op.js";
import { commonType, convert, type Operand, scalar } from "../pointwise.js";
import { compute, Tensor } from "../tensor.js";
import { broadcastTo } from "../views.js";

function full({ dtype }: Context, shape: readonly Int[], value: Operand): Tensor {
  if (value instanceof Tensor) return broadcastTo(value, shape);
  demand(!shape.some((size) => isLess(size, 0)), "a size is negative");
  const element = scalar(value, isInteger(dtype) ? "i32" : commonType([value]));
  return compute(shape, dtype, () => (isFloat(dtype) ? element : cast(element, dtype)));
}

function arange(context: Context, ...bounds: (Scalar | undefined)[]): Tensor {
  const given = (bounds[1] === undefined ? [0, bounds[0]] : bounds).map((x) => (typeof x === "boolean" ? +x : x));
  // Integers count on from the bounds' whole parts, and an int64 result takes its length from those too.
  const whole = (x?: Scalar) => (isInteger(context.dtype) && typeof x === "number" ? Math.trunc(x) : x);
  const [start, end, step = 1] = (context.dtype === "int64" ? given.map(whole) : given) as (Int | HostFloat)[];
  const isWhole =
    commonType([start, end, step]) === "i32" ||
    (context.dtype === "int64" && ![start, end, step].some((x) => x instanceof HostFloat));
  demand(step instanceof HostFloat || !isEqual(step, 0), "the step is zero");
  const length =
    isWhole && typeof step === "number"
      ? I.max(I.ceilDiv(I.mul(I.sub(end as Int, start as Int), Math.sign(step)), Math.abs(step)), 0)
      : (context.derive("int", [start, end, step], (a, b, by) => Math.max(Math.ceil((b - a) / by), 0)) as Int);
  if (isWhole) {
    const element = (i: Int) => I.add(start as Int, I.mul(i, step as Int));
    if ([0, I.sub(length, 1)].map(element).some(isWide) && isLess(0, length)) throw new WebPteError("limit", OVERFLOW);
    return compute([length], context.dtype, ([i]) => int(element(i)));
  }
  const [first, stride] = [start, step].map((x) => scalar(whole(x) as Scalar, "f32"));
  return compute([length], context.dtype, ([i]) => float(i).mul(stride).add(first));
}

/** The elements keep their row-major positions, and any new ones are zeros. */
const resize = (_: Context, x: Tensor, shape: readonly Int[]): Tensor =>
  compute(shape, x.dtype, (index) => {
    const position = I.ravel(index, shape);
    return int(position)
      .lt(int(x.numel))
      .mask(x.at(I.unravel(position, x.shape)), 0);
  });

const itself = (_: Context, x: Tensor): Tensor => x;
const copyInto = (target: Tensor, source: Tensor): Tensor => broadcastTo(convert(source, target.dtype), target.shape);

export const CREATION: OpTable = {
  full,
  arange,
  zeros: (context, shape: Int[]) => full(context, shape, 0),
  ones: (context, shape: Int[]) => full(context, shape, 1),
  empty: (context, shape: Int[]) => full(context, shape, 0),
  empty_strided: (context, shape: Int[]) => full(context, shape, 0),
  empty_permuted: (context, shape: Int[]) => full(context, shape, 0),
  scalar_tensor: (context, value: Scalar) => full(context, [], value),
  full_like: (context, x: Tensor, value: Scalar) => full(context, x.shape, value),
  fill: (context, x: Tensor, value: Operand) => full(context, x.shape, value),
  zeros_like: (context, x: Tensor) => full(context, x.shape, 0),
  ones_like: (context, x: Tensor) => full(context, x.shape, 1),
  resize,
  resize_: (context, x: Tensor, shape: Int[]) => context.mutate(x, resize(context, x, shape)),

  // The cast to the result's dtype, which every op gets, is all that these do.
  _to_copy: itself,
  alias: itself,
  clone: itself,
  detach: itself,
  lift_fresh: itself,
  _conj_physical: itself,
  "et_copy._h2d_copy": itself,
  "et_copy._d2h_copy": itself,
  "et_vk.prepack": itself,
  copy: (_, target: Tensor, source: Tensor) => copyInto(target, source),
  copy_: ({ mutate }, target: Tensor, source: Tensor) => mutate(target, copyInto(target, source)),
};
