// The Vulkan delegate's fused ops. In their names "q4gsw" is 4-bit weights in groups, "q8csw" 8-bit weights by
// channel, "q8ta" 8-bit activations by tensor, and "dq8ca" 8-bit activations by row, with scales chosen in each run.
import { float, int } from "../expr.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import { linear } from "../matmul.js";
import type { Op, OpTable } from "../op.js";
import { floats, pointwise } from "../pointwise.js";
import { dequantize, dequantizeRows, groupBlock, INT8, quantize, unpack, unpadded } from "../quantize.js";
import { compute, type Tensor } from "../tensor.js";
import { permute, reshape, transpose } from "../views.js";
import { type Convolution, convolve } from "../windows.js";
import { embedding } from "./indexing.js";
import { pixelShuffle } from "./shapes.js";

const features = (x: Tensor): Int => x.shape[x.rank - 1];

/** The real `[N, K]` weight. Its scales are stored as `[K / group, N]`. */
export function weightQ4gsw(packed: Tensor, scales: Tensor, group: number, columns?: Int): Tensor {
  const scale = transpose(unpadded(scales, packed.shape[0]), 0, 1);
  return dequantize(unpack(packed, { columns }), { scale, block: [1, group] });
}

const weightQ8csw = (weight: Tensor, scales: Tensor): Tensor =>
  dequantizeRows(weight, unpadded(scales, weight.shape[0]));

const paddedLinear = (x: Tensor, weight: Tensor, bias?: Tensor): Tensor =>
  linear(x, weight, bias && unpadded(bias, weight.shape[0]));

const requantize = (x: Tensor, scale: number, zero: number, activation?: string): Tensor =>
  quantize(x, { scale, zero }, activation === "relu" ? [zero, 127] : INT8, "int8");

/** An op from int8 to int8, given what it does with its real input, its stored weight and scales, and the rest. */
function q8ta(apply: (x: Tensor, weight: Tensor, scales: Tensor, ...rest: never[]) => Tensor): Op {
  return (
    _,
    x: Tensor,
    scale: number,
    zero: number,
    weight: Tensor,
    _sums: Tensor,
    scales: Tensor,
    outScale: number,
    outZero: number,
    ...rest: never[]
  ) => requantize(apply(dequantize(x, { scale, zero }), weight, scales, ...rest), outScale, outZero, rest.at(-1));
}

const q8taLinear = q8ta((x, weight, scales, bias?: Tensor) => paddedLinear(x, weightQ8csw(weight, scales), bias));

/** `rows` has a filter in each row, with the channels innermost. */
function convolveRows(
  x: Tensor,
  rows: Tensor,
  scales: Tensor,
  bias: Tensor | undefined,
  kernel: number[],
  conv: Convolution,
): Tensor {
  const { groups, transposed } = conv;
  const [outs, ins] = [rows.shape[0], I.div(x.shape[1], groups)];
  const real = weightQ8csw(unpadded(rows, I.product([...kernel, ins])), scales);
  const grouped = reshape(real, [groups, I.div(outs, groups), ...kernel, ins]);
  const weight = transposed
    ? reshape(permute(grouped, [0, 4, 1, 2, 3]), [x.shape[1], -1, ...kernel])
    : reshape(permute(grouped, [0, 1, 4, 2, 3]), [outs, ins, ...kernel]);
  return convolve(x, weight, bias && unpadded(bias, outs), conv, "float32");
}

const q8taConvolution = (rowsOf: (weight: Tensor) => Tensor): Op =>
  q8ta(
    (
      x,
      weight,
      scales,
      bias: Tensor | undefined,
      kernel: number[],
      stride: number[],
      padding: number[],
      dilation: number[],
      groups: number,
    ) => convolveRows(x, rowsOf(weight), scales, bias, kernel, { stride, padding, dilation, groups }),
  );

export const VULKAN: OpTable = {
  "et_vk.embedding_q4gsw": (
    { dtype },
    packed: Tensor,
    scales: Tensor,
    group: number,
    ids: Tensor,
    lowFirst = false,
  ) => {
    const columns = I.mul(scales.shape[1] ?? 1, group);
    return embedding(dequantizeRows(unpack(packed, { highFirst: !lowFirst, columns }), scales, undefined, dtype), ids);
  },
  "et_vk.linear_qcs4w": (_, x: Tensor, packed: Tensor, scales: Tensor) =>
    paddedLinear(x, dequantizeRows(unpack(packed, { highFirst: true, columns: features(x) }), scales)),
  "et_vk.linear_q4gsw": (_, x: Tensor, packed: Tensor, scales: Tensor, group: number, bias?: Tensor) =>
    paddedLinear(x, weightQ4gsw(packed, scales, group, features(x)), bias),
  "et_vk.linear_dq8ca_q4gsw": (
    _,
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    packed: Tensor,
    _sums: Tensor,
    scales: Tensor,
    group: number,
    bias?: Tensor,
  ) => {
    const levels = { scale, zero, block: groupBlock(x) };
    const rounded = dequantize(quantize(x, levels, INT8, "float32"), levels);
    return paddedLinear(rounded, weightQ4gsw(packed, scales, group, features(x)), bias);
  },
  "et_vk.linear_q8ta_q8csw": (
    _,
    x: Tensor,
    scale: number,
    zero: number,
    weight: Tensor,
    _sums: Tensor,
    scales: Tensor,
    bias?: Tensor,
  ) => {
    const integers = x.type === "f32" ? requantize(x, scale, zero) : x;
    return paddedLinear(dequantize(integers, { scale, zero }), weightQ8csw(weight, scales), bias);
  },

  "et_vk.q8ta_linear": q8taLinear,
  "et_vk.q8ta_linear_gemv": q8taLinear,
  "et_vk.q8ta_conv2d": q8taConvolution((weight) => weight),
  "et_vk.q8ta_conv2d_pw": q8taConvolution((weight) => weight),
  "et_vk.q8ta_conv2d_dw": q8taConvolution((weight) => transpose(reshape(weight, [-1, features(weight)]), 0, 1)),
  "et_vk.q8ta_conv2d_transposed": q8ta(
    (
      x,
      rows,
      scales,
      bias: Tensor | undefined,
      kernel: number[],
      stride: number[],
      padding: number[],
      outputPadding: number[],
      dilation: number[],
      groups: number,
    ) =>
      convolveRows(x, rows, scales, bias, kernel, {
        stride,
        padding,
        outputPadding,
        dilation,
        groups,
        transposed: true,
      }),
  ),
  "et_vk.q8ta_add": (_, a: Tensor, b: Tensor, ...[aScale, aZero, bScale, bZero, scale, zero, alpha]: number[]) => {
    const terms = [dequantize(a, { scale: aScale, zero: aZero }), dequantize(b, { scale: bScale, zero: bZero })];
    return requantize(
      floats(terms, (x, y) => x.add(y.mul(alpha).settled())),
      scale,
      zero,
    );
  },
  "et_vk.q8ta_relu": (_, x: Tensor, ...[scale, zero, outScale, outZero]: number[]) =>
    requantize(dequantize(x, { scale, zero }), outScale, outZero, "relu"),
  "et_vk.q8ta_pixel_shuffle": (_, x: Tensor, ...[scale, zero, inverseScale, outZero, factor]: number[]) =>
    requantize(pixelShuffle(dequantize(x, { scale, zero }), factor), 1 / inverseScale, outZero),

  "et_vk.swiglu": ({ dtype }, gate: Tensor, up: Tensor) =>
    pointwise(dtype, [gate, up], (g, u) => g.mul(g.call("sigmoid")).mul(u)),
  // The x and y of each cell of an image, row by row.
  "et_vk.grid_priors": ({ dtype }, x: Tensor, stride: number, offset: number) => {
    const [height, width] = x.shape.slice(-2);
    return compute([I.mul(height, width), 2], dtype, ([cell, axis]) =>
      int(axis)
        .eq(0)
        .select(float(I.mod(cell, width)), float(I.div(cell, width)))
        .add(offset)
        .mul(stride),
    );
  },
};
