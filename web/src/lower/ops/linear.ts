// Matrix products, convolution and attention.
import { arithmetic } from "../dtypes.js";
import { attention, linear, matmul } from "../matmul.js";
import type { Context, OpTable, Scalar } from "../op.js";
import { pointwise } from "../pointwise.js";
import type { Tensor } from "../tensor.js";
import { convolve } from "../windows.js";

function convolution(
  { dtype }: Context,
  x: Tensor,
  weight: Tensor,
  bias: Tensor | undefined,
  stride: number[],
  padding: number[],
  dilation: number[],
  transposed: boolean,
  outputPadding: number[],
  groups: number,
  low: Scalar = -Infinity,
  high: Scalar = Infinity,
): Tensor {
  const sums = convolve(x, weight, bias, { stride, padding, dilation, transposed, outputPadding, groups }, dtype);
  const unbounded = low === -Infinity && high === Infinity;
  return unbounded ? sums : pointwise(dtype, [sums, low, high], (sum, lo, hi) => sum.max(lo).min(hi));
}

export const LINEAR: OpTable = {
  mm: ({ dtype }, a: Tensor, b: Tensor) => matmul(a, b, dtype),
  bmm: ({ dtype }, a: Tensor, b: Tensor) => matmul(a, b, dtype),
  linear: ({ dtype }, x: Tensor, weight: Tensor, bias?: Tensor) => linear(x, weight, bias, dtype),
  // With beta = 0 the addend is ignored, NaN and all.
  addmm: ({ dtype }, addend: Tensor, a: Tensor, b: Tensor, beta: Scalar = 1, alpha: Scalar = 1) =>
    pointwise(dtype, [matmul(a, b, dtype), alpha, beta === 0 ? 0 : addend, beta], (product, p, extra, q) =>
      arithmetic("add", arithmetic("mul", product, p, dtype), arithmetic("mul", extra, q, dtype), dtype),
    ),
  convolution,
  "et_vk.conv_with_clamp": convolution,
  "et_vk.sdpa": (_, q: Tensor, k: Tensor, v: Tensor, mask?: Tensor, scale?: Scalar) =>
    attention(q, k, v, { mask, scale }),
};
