// The backward ops of convolution and the normalizations. A result that nothing reads is never computed.
import type { Expr } from "../expr.js";
import { concrete } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import { contract } from "../matmul.js";
import type { Context, OpTable } from "../op.js";
import { floats } from "../pointwise.js";
import { deviation, dropDims, mean, reduce } from "../reduce.js";
import { range, type Tensor } from "../tensor.js";
import { narrow, reshape } from "../views.js";
import { convolve, padded, perChannel, tapPositions, windowOf } from "../windows.js";
import { exceptChannels, inGroups, lastDims } from "./norms.js";

const sumOver = (x: Tensor, dims: readonly number[]): Tensor => dropDims(reduce("add", x, dims), dims);

function convolutionBackward(
  { dtype }: Context,
  gradient: Tensor,
  x: Tensor,
  weight: Tensor,
  _biasSizes: Int[] | undefined,
  stride: number[],
  padding: number[],
  dilation: number[],
  transposed: boolean,
  _outputPadding: number[],
  groups: number,
): Tensor[] {
  // With the most padding that a stride can hide, the reverse convolution is at least as large as the input.
  const reverse = {
    stride,
    padding,
    dilation,
    groups,
    transposed: !transposed,
    outputPadding: stride.map((s) => s - 1),
  };
  const ample = convolve(gradient, weight, undefined, reverse, dtype);
  const forInput = x.shape.reduce((part: Tensor, size, d) => narrow(part, d, 0, size), ample);

  const window = windowOf(x.rank - 2, weight.shape.slice(2).map(concrete), stride, padding, dilation);
  const [windows, image] = transposed ? [x, gradient] : [gradient, x];
  const factors = ([own, inGroup, ...tap]: Int[], [n, ...at]: Int[]): [Expr, Expr] => {
    const channel = I.add(I.mul(I.div(own, I.div(weight.shape[0], groups)), weight.shape[1]), inGroup);
    return [windows.at([n, own, ...at]), padded(image, [n, channel], tapPositions(at, tap, window), 0)];
  };
  const forWeight = contract(weight.shape, dtype, windows.shape.toSpliced(1, 1), factors);
  return [forInput, forWeight, sumOver(gradient, exceptChannels(x))];
}

const standardized = (x: Tensor, centre: Tensor, scale: Tensor): Tensor =>
  floats([x, centre, scale], (value, m, s) => value.sub(m).mul(s));

const product = (a: Tensor, b: Tensor | number): Tensor => floats([a, b], (x, y) => x.mul(y));

/** From the gradient of values that were standardized along `dims`, that of the values before. */
const throughStandardizing = (gradient: Tensor, standard: Tensor, scale: Tensor, dims: readonly number[]): Tensor =>
  floats(
    [gradient, mean(gradient, dims), standard, mean(product(gradient, standard), dims), scale],
    (g, offset, z, slope, s) => deviation(g, offset).sub(z.mul(slope)).mul(s),
  );

export const GRADIENTS: OpTable = {
  convolution_backward: convolutionBackward,
  native_layer_norm_backward: (
    _,
    gradient: Tensor,
    x: Tensor,
    shape: Int[],
    centre: Tensor,
    scale: Tensor,
    weight?: Tensor,
  ) => {
    const [standard, outer] = [standardized(x, centre, scale), range(x.rank - shape.length)];
    const forInput = throughStandardizing(product(gradient, weight ?? 1), standard, scale, lastDims(x, shape.length));
    return [forInput, sumOver(product(gradient, standard), outer), sumOver(gradient, outer)];
  },
  native_group_norm_backward: (_, gradient: Tensor, x: Tensor, centre: Tensor, scale: Tensor, weight?: Tensor) => {
    const grouped = inGroups(x, centre.shape[1]);
    const dims = lastDims(grouped, x.rank - 1);
    const [m, s] = [centre, scale].map((each) => reshape(each, [...each.shape, ...dims.map(() => 1)]));
    const standard = standardized(grouped, m, s);
    const weighted = reshape(product(gradient, weight ? perChannel(weight, x.rank) : 1), grouped.shape);
    return [
      reshape(throughStandardizing(weighted, standard, s, dims), x.shape),
      sumOver(product(gradient, reshape(standard, x.shape)), exceptChannels(x)),
      sumOver(gradient, exceptChannels(x)),
    ];
  },
};
