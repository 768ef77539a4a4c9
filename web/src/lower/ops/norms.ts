// Softmax and the normalizations.
import type { DType } from "../../graph/graph.js";
import { float } from "../expr.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable, Scalar, Traced } from "../op.js";
import { filled, floats, type Operand, pointwise } from "../pointwise.js";
import { countOf, deviation, dimsOf, mean, moments, softmax, softmaxTerms } from "../reduce.js";
import { range, type Tensor } from "../tensor.js";
import { reshape } from "../views.js";
import { perChannel } from "../windows.js";

export const lastDims = (x: Tensor, count: number): number[] => range(x.rank).slice(x.rank - count);

export const exceptChannels = (x: Tensor): number[] => range(x.rank).toSpliced(1, 1);

export const inGroups = (x: Tensor, groups: Int): Tensor =>
  reshape(x, x.shape.toSpliced(1, 1, groups, I.div(x.shape[1], groups)));

export const inverseDeviation = (variance: Tensor, eps: Scalar): Tensor =>
  floats([variance, eps], (v, e) => v.add(e).call("inverseSqrt"));

/** The standardized values, the mean and the reciprocal deviation. */
export function standardize(x: Tensor, dims: readonly number[], eps: Scalar): [Tensor, Tensor, Tensor] {
  const { mean, variance } = moments(x, dims);
  const scale = inverseDeviation(variance, eps);
  return [floats([x, mean, scale], (value, m, s) => deviation(value, m).mul(s)), mean, scale];
}

export const affine = (dtype: DType, x: Tensor, weight: Operand = 1, bias: Operand = 0): Tensor =>
  pointwise(dtype, [x, weight, bias], (value, w, b) => value.mul(w).add(b));

export const channelAffine = (dtype: DType, x: Tensor, weight?: Tensor, bias?: Tensor): Tensor =>
  affine(dtype, x, weight && perChannel(weight, x.rank), bias && perChannel(bias, x.rank));

/** The scale depends on weights alone, so it is computed once, at load. */
export function frozenBatchNorm(
  dtype: DType,
  x: Tensor,
  [weight, bias, centre, variance]: [Tensor | undefined, Tensor | undefined, Tensor, Tensor],
  eps: Scalar,
): Tensor[] {
  const scale = affine("float32", inverseDeviation(variance, eps), weight);
  const centred = floats([x, perChannel(centre, x.rank)], (value, m) => value.sub(m));
  return [channelAffine(dtype, centred, scale, bias), filled([0], dtype, 0), filled([0], dtype, 0)];
}

type Affine = [weight: Tensor | undefined, bias: Tensor | undefined];
type Running = [centre: Tensor, variance: Tensor];
type Mode = [training: boolean, momentum: Scalar, eps: Scalar];

/** The result, the batch's mean and reciprocal deviation, and the new running statistics. */
function batchNorm(dtype: DType, x: Tensor, parameters: Affine, running: Running | [], mode: Mode): Tensor[] {
  const [training, momentum, eps] = mode;
  if (!training && running.length) return [...frozenBatchNorm(dtype, x, [...parameters, ...running], eps), ...running];
  const dims = exceptChannels(x);
  const [centre, variance] = Object.values(moments(x, dims)).map((each) => reshape(each, [x.shape[1]]));
  const [result] = frozenBatchNorm(dtype, x, [...parameters, centre, variance], eps);
  const count = float(countOf(x, dims));
  const seen = [centre, floats([variance], (v) => v.mul(count).div(count.sub(1)))];
  const updated = running.map((old, i) =>
    floats([old, seen[i], momentum], (before, now, m) => now.mul(m).add(before.mul(m.neg().add(1)))),
  );
  return [result, centre, inverseDeviation(variance, eps), ...updated];
}

/** One overload has no running statistics. */
function functionalBatchNorm({ dtype }: Context, x: Tensor, ...rest: Traced[]) {
  return batchNorm(dtype, x, rest.slice(0, 2) as Affine, rest.slice(2, -3) as Running | [], rest.slice(-3) as Mode);
}

export const NORMS: OpTable = {
  _softmax: ({ dtype }, x: Tensor, dim: number) => softmax(x, dim, dtype),
  _log_softmax: ({ dtype }, x: Tensor, dim: number) => {
    const { peak, total } = softmaxTerms(x, dimsOf(x, dim));
    return pointwise(dtype, [x, peak, total], (value, top, sum) => deviation(value, top).sub(sum.call("log")));
  },
  native_layer_norm: ({ dtype }, x: Tensor, shape: Int[], weight?: Tensor, bias?: Tensor, eps: Scalar = 1e-5) => {
    const [standard, ...statistics] = standardize(x, lastDims(x, shape.length), eps);
    return [affine(dtype, standard, weight, bias), ...statistics];
  },
  native_group_norm: ({ dtype }, x: Tensor, weight?: Tensor, bias?: Tensor, ...rest: Int[]) => {
    const [groups, eps] = rest.slice(-2);
    const grouped = inGroups(x, groups);
    const [standard, ...statistics] = standardize(grouped, lastDims(grouped, x.rank - 1), eps);
    const perGroup = statistics.map((each) => reshape(each, [x.shape[0], groups]));
    return [channelAffine(dtype, reshape(standard, x.shape), weight, bias), ...perGroup];
  },
  _native_batch_norm_legit_no_training: (
    { dtype },
    x: Tensor,
    weight: Tensor | undefined,
    bias: Tensor | undefined,
    centre: Tensor,
    variance: Tensor,
    _momentum: Scalar,
    eps: Scalar,
  ) => frozenBatchNorm(dtype, x, [weight, bias, centre, variance], eps),
  _native_batch_norm_legit_functional: functionalBatchNorm,
  _native_batch_norm_legit: (context, x: Tensor, ...rest: Traced[]) => {
    const results = functionalBatchNorm(context, x, ...rest);
    for (const [i, updated] of results.slice(3).entries()) context.mutate(rest[2 + i] as Tensor, updated);
    return results;
  },
  "et_vk.rms_norm": ({ dtype }, x: Tensor, weight: Tensor, eps: Scalar) => {
    const squares = floats([x], (value) => value.square());
    return affine(dtype, affine("float32", x, inverseDeviation(mean(squares, [x.rank - 1]), eps)), weight);
  },
};
