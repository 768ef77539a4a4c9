// Elementwise functions of floats. Those that WGSL lacks, or gives too loosely, are in `wgsl/math.wgsl`.

import { wrapDim } from "../dimensions.js";
import type { Expr } from "../expr.js";
import * as I from "../int.js";
import type { Context, Op, OpTable, Scalar } from "../op.js";
import { type Operand, pointwise } from "../pointwise.js";
import type { Tensor } from "../tensor.js";
import { narrow } from "../views.js";
import { elementwise } from "./arithmetic.js";

const formula = (element: (...values: Expr[]) => Expr): Op => elementwise((_, ...values) => element(...values));
const apply = (name: string): Op => formula((x, ...others) => x.call(name, ...others));
const rounding = (name: string): Op => formula((x) => (x.type === "f32" ? x.call(name) : x));
const classify = (name: string): Op => {
  return (_: Context, x: Tensor) => pointwise("bool", [x], (value) => value.test(name), "f32");
};

const hardsigmoid = (x: Expr): Expr =>
  x
    .add(3)
    .max(0)
    .min(6)
    .mul(1 / 6);

function roundTo(x: Expr, decimals: number): Expr {
  const unit = 10 ** Math.abs(decimals);
  return decimals < 0
    ? x.call("quotient", unit).call("round").mul(unit)
    : x.mul(unit).call("round").call("quotient", unit);
}

const SAME_NAME =
  "acos acosh asin asinh atan atan2 atanh cos cosh erf exp expm1 log log1p log2 sigmoid sin sinh sqrt tan tanh";

export const MATH: OpTable = {
  ...Object.fromEntries(SAME_NAME.split(" ").map((name) => [name, apply(name)])),
  log10: formula((x) => x.call("log").mul(Math.LOG10E)),
  rsqrt: apply("inverseSqrt"),
  reciprocal: formula((x) => x.call("reciprocal")),
  ceil: rounding("ceil"),
  floor: rounding("floor"),
  round: ({ dtype }, x: Tensor, decimals = 0) =>
    pointwise(dtype, [x], (value) => (x.type === "f32" ? roundTo(value, decimals) : value)),
  trunc: rounding("trunc"),
  isnan: classify("is_nan"),
  isinf: classify("is_inf"),

  gelu: ({ dtype }, x: Tensor, approximate?: string) =>
    pointwise(dtype, [x], (value) => value.call(approximate === "tanh" ? "gelu_tanh" : "gelu")),
  glu: ({ dtype }, x: Tensor, dim = -1) => {
    const d = wrapDim(dim, x.rank);
    const half = I.div(x.shape[d], 2);
    const halves = [narrow(x, d, 0, half), narrow(x, d, half, I.sub(x.shape[d], half))];
    return pointwise(dtype, halves, (value, gate) => value.mul(gate.call("sigmoid")));
  },
  hardsigmoid: formula(hardsigmoid),
  hardswish: formula((x) => x.mul(hardsigmoid(x))),
  hardshrink: ({ dtype }, x: Tensor, lambda: Scalar = 0.5) =>
    pointwise(dtype, [x, lambda], (value, limit) => value.call("abs").le(limit).select(0, value)),
  leaky_relu: ({ dtype }, x: Tensor, slope: Scalar = 0.01) =>
    pointwise(dtype, [x, slope], (value, k) => value.gt(0).select(value, value.mul(k))),
  elu: ({ dtype }, x: Tensor, alpha: Scalar = 1, scale: Scalar = 1, inputScale: Scalar = 1) =>
    pointwise(dtype, [x, alpha, scale, inputScale], (value, a, s, k) =>
      value.gt(0).select(value, value.mul(k).call("expm1").mul(a)).mul(s),
    ),
  logit: ({ dtype }, x: Tensor, eps?: Operand) =>
    pointwise(dtype, [x, eps ?? 0], (value, e) => {
      const p = eps === undefined ? value : value.lt(e).select(e, value.min(e.neg().add(1)));
      return p.call("quotient", p.neg().add(1)).call("log");
    }),
};
