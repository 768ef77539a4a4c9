// Softmax and the normalizations.
import type { DType } from "../../graph/graph.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { OpTable, Scalar } from "../op.js";
import { floats, type Operand, pointwise } from "../pointwise.js";
import { dimsOf, mean, moments, softmax, softmaxTerms } from "../reduce.js";
import { range, type Tensor } from "../tensor.js";
import { filled, reshape } from "../views.js";
import { perChannel } from "../windows.js";

const lastDims = (x: Tensor, count: number): number[] => range(x.rank).slice(x.rank - count);

export const inverseDeviation = (variance: Tensor, eps: Scalar): Tensor =>
  floats([variance, eps], (v, e) => v.add(e).call("inverseSqrt"));

/** The standardized values, the mean and the reciprocal deviation. */
export function standardize(x: Tensor, dims: readonly number[], eps: Scalar): [Tensor, Tensor, Tensor] {
  const { mean, variance } = moments(x, dims);
  const scale = inverseDeviation(variance, eps);
  return [floats([x, mean, scale], (value, m, s) => value.sub(m).mul(s)), mean, scale];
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

export const NORMS: OpTable = {
  _softmax: ({ dtype }, x: Tensor, dim: number) => softmax(x, dim, dtype),
  _log_softmax: ({ dtype }, x: Tensor, dim: number) => {
    const { peak, total } = softmaxTerms(x, dimsOf(x, dim));
    return pointwise(dtype, [x, peak, total], (value, top, sum) => value.sub(top).sub(sum.call("log")));
  },
  native_layer_norm: ({ dtype }, x: Tensor, shape: Int[], weight?: Tensor, bias?: Tensor, eps: Scalar = 1e-5) => {
    const [standard, ...statistics] = standardize(x, lastDims(x, shape.length), eps);
    return [affine(dtype, standard, weight, bias), ...statistics];
  },
  native_group_norm: ({ dtype }, x: Tensor, weight?: Tensor, bias?: Tensor, ...rest: Int[]) => {
    const [groups, eps] = rest.slice(-2);
    const [batch, channels, ...space] = x.shape;
    const grouped = reshape(x, [batch, groups, I.div(channels, groups), ...space]);
    const [standard, ...statistics] = standardize(grouped, lastDims(grouped, x.rank - 1), eps);
    const perGroup = statistics.map((each) => reshape(each, [batch, groups]));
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
  "et_vk.rms_norm": ({ dtype }, x: Tensor, weight: Tensor, eps: Scalar) => {
    const squares = floats([x], (value) => value.square());
    return affine(dtype, affine("float32", x, inverseDeviation(mean(squares, [x.rank - 1]), eps)), weight);
  },
};
