// Random numbers. Each is a hash of the call's seed and its position, so reading it twice gives one value.
import type { DType } from "../../graph/graph.js";
import { type Expr, int } from "../expr.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable, Scalar } from "../op.js";
import { filled, pointwise, scalar } from "../pointwise.js";
import { sorted } from "../sort.js";
import { compute, type Tensor } from "../tensor.js";

function randomBits({ seed }: Context, shape: readonly Int[]): Tensor {
  const key = seed();
  return compute(shape, "int32", (index) => key.call("random", int(I.ravel(index, shape))));
}

/** From 0 up to 1, with no more digits than the dtype holds: rounding must not reach 1. */
function uniform(context: Context, shape: readonly Int[], dtype: DType = context.dtype): Tensor {
  const digits = dtype === "float16" ? 11 : dtype === "bfloat16" ? 8 : 24;
  const fraction = (bits: Expr) =>
    bits
      .and(2 ** digits - 1)
      .to("f32")
      .mul(2 ** -digits);
  return pointwise(dtype, [randomBits(context, shape)], fraction, "i32");
}

/** The Box-Muller transform. */
const normal = (context: Context, shape: readonly Int[]): Tensor =>
  pointwise(context.dtype, [uniform(context, shape, "float32"), uniform(context, shape, "float32")], (u, turn) => {
    const radius = u.neg().call("log1p").mul(-2).call("sqrt");
    return radius.mul(turn.mul(2 * Math.PI).call("cos"));
  });

function randomIntegers(context: Context, ...args: (Int | Int[])[]): Tensor {
  const position = args.findIndex(Array.isArray);
  const [low, high] = [0, ...args.slice(0, position)].slice(-2) as Int[];
  const pick = (bits: Expr) => bits.call("random_below", scalar(I.sub(high, low), "i32")).add(int(low));
  return pointwise(context.dtype, [randomBits(context, args[position] as Int[])], pick, "i32");
}

function dropout(context: Context, x: Tensor, probability: Scalar, training = true): Tensor[] {
  if (!training) return [x, filled(x.shape, "bool", 1)];
  const kept = pointwise("bool", [uniform(context, x.shape, "float32"), probability], (u, p) => u.ge(p), "f32");
  const scaled = (value: Expr, keep: Expr, p: Expr) =>
    value.mul(keep).mul(p.lt(1).select(p.neg().add(1).call("reciprocal"), 0));
  return [pointwise(x.dtype, [x, kept, probability], scaled), kept];
}

export const RANDOM: OpTable = {
  rand: (context, shape: Int[]) => uniform(context, shape),
  randn: normal,
  rand_like: (context, x: Tensor) => uniform(context, x.shape),
  randn_like: (context, x: Tensor) => normal(context, x.shape),
  randint: randomIntegers,
  randperm: (context, count: Int) => sorted(randomBits(context, [count]), 0, false)[1],
  native_dropout: dropout,
};
