// The quantization ops of PyTorch and torchao.
import type { DType } from "../../graph/graph.js";
import { INT_MAX, INT_MIN } from "../expr.js";
import { isEqual } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import { linear, matmul } from "../matmul.js";
import type { Context, Op, OpTable } from "../op.js";
import { filled, floats, type Operand } from "../pointwise.js";
import {
  type Bounds,
  blockRanges,
  channelBlock,
  dequantize,
  dequantizeRows,
  groupBlock,
  INT8,
  type Packing,
  quantize,
  spanningLevels,
  unpack,
} from "../quantize.js";
import type { Tensor } from "../tensor.js";
import { reshape } from "../views.js";
import { embedding } from "./indexing.js";

/** In the order of their ScalarType numbers. */
const BOUNDS: [DType, number, number][] = [
  ["uint8", 0, 255],
  ["int8", -128, 127],
  ["int16", -32768, 32767],
  ["int32", INT_MIN, INT_MAX],
];

/** torchao's bounds default to those of the dtype. */
function boundsOf(type: DType | number, low?: number, high?: number): [number, number] {
  const [, least, greatest] = BOUNDS.find(([dtype], number) => type === dtype || type === number) ?? [];
  return [low ?? least, high ?? greatest] as [number, number];
}

/** `[scale, zero]` at which the integers' middle stands for zero. */
function symmetricLevels(
  x: Tensor,
  block: readonly Int[],
  below: number,
  above: number,
  eps: number,
  zero: number,
): Tensor[] {
  const scale = floats(blockRanges(x, block), (least, greatest) =>
    least.call("quotient", below).max(greatest.call("quotient", above)).max(eps),
  );
  return [scale, filled(scale.shape, "int32", zero)];
}

function chooseAffine(
  _: Context,
  x: Tensor,
  mapping: string,
  block: Int[],
  // A blob omits dtypes.
  type: DType | number = "int8",
  least?: number,
  greatest?: number,
  eps: number = x.dtype === "float16" ? 2 ** -14 : 2 ** -126,
  ...[, , keepDims]: unknown[]
): Tensor[] {
  const [low, high] = boundsOf(type, least, greatest);
  const [below, above] = mapping === "SYMMETRIC" ? [(low - high) / 2, (high - low) / 2] : [low, high];
  const levels =
    mapping === "ASYMMETRIC"
      ? spanningLevels(x, block, [low, high], eps)
      : symmetricLevels(x, block, below, above, eps, Math.trunc((low + high + 1) / 2));
  // Without `keepdim`, a dimension that is one whole block goes.
  const kept = levels[0].shape.filter((_, d) => keepDims || block[d] === 1 || !isEqual(block[d], x.shape[d]));
  return levels.map((each) => reshape(each, kept));
}

const quantizedEmbedding =
  (packing?: Packing): Op =>
  ({ dtype }, weight: Tensor, scale: Tensor, zero: Tensor | undefined, _low: number, _high: number, ids: Tensor) =>
    embedding(dequantizeRows(packing ? unpack(weight, packing) : weight, scale, zero, dtype), ids);

/** A group may be stated as longer than the row. */
const groupsOf = (x: Tensor, group: Int): Int[] => groupBlock(x, I.min(group, x.shape[x.rank - 1]));

const asVectors = (levels: Tensor[]): Tensor[] => levels.map((each) => reshape(each, [1]));

export const QUANTIZED: OpTable = {
  "quantized_decomposed.quantize_per_tensor": (
    { dtype },
    x: Tensor,
    scale: Operand,
    zero: Operand,
    low: Operand,
    high: Operand,
  ) => quantize(x, { scale, zero }, [low, high], dtype),
  "quantized_decomposed.dequantize_per_tensor": ({ dtype }, x: Tensor, scale: Operand, zero: Operand) =>
    dequantize(x, { scale, zero }, dtype),
  "quantized_decomposed.quantize_per_channel": (
    { dtype },
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    axis: number,
    low: number,
    high: number,
  ) => quantize(x, { scale, zero, block: channelBlock(x, axis) }, [low, high], dtype),
  "quantized_decomposed.dequantize_per_channel": (
    { dtype },
    x: Tensor,
    scale: Tensor,
    zero: Tensor | undefined,
    axis: number,
  ) => dequantize(x, { scale, zero, block: channelBlock(x, axis) }, dtype),
  "quantized_decomposed.quantize_per_token": (
    { dtype },
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    low: number,
    high: number,
  ) => quantize(x, { scale, zero, block: groupBlock(x) }, [low, high], dtype),
  "quantized_decomposed.dequantize_per_token": ({ dtype }, x: Tensor, scale: Tensor, zero: Tensor) =>
    dequantize(x, { scale, zero, block: groupBlock(x) }, dtype),
  "quantized_decomposed.dequantize_per_channel_group": (
    { dtype },
    x: Tensor,
    scale: Tensor,
    zero: Tensor | undefined,
    ...[, , , group]: Int[]
  ) => dequantize(x, { scale, zero, block: groupsOf(x, group) }, dtype),
  "quantized_decomposed.choose_qparams": (_, x: Tensor, low: number, high: number, eps: number) =>
    asVectors(spanningLevels(x, x.shape, [low, high], eps)),
  "quantized_decomposed.choose_qparams_per_token_asymmetric": (_, x: Tensor) =>
    spanningLevels(x, groupBlock(x), INT8, 2 ** -23),

  "quantized_decomposed.embedding_byte": quantizedEmbedding(),
  "quantized_decomposed.embedding_4bit": quantizedEmbedding({ highFirst: true }),
  "quantized_decomposed.embedding_2bit": quantizedEmbedding({ bits: 2 }),
  "quantized_decomposed.mixed_mm": ({ dtype }, x: Tensor, weight: Tensor, scale: Tensor, zero?: Tensor) =>
    matmul(x, dequantizeRows(weight, scale, zero), dtype),
  "quantized_decomposed.mixed_linear": ({ dtype }, x: Tensor, weight: Tensor, scale: Tensor, zero?: Tensor) =>
    linear(x, dequantizeRows(weight, scale, zero), undefined, dtype),
  _weight_int8pack_mm: ({ dtype }, x: Tensor, weight: Tensor, scale: Tensor) =>
    linear(x, dequantizeRows(weight, scale), undefined, dtype),
  // Each tensor is followed by its scale, zero point and bounds; the result's come last.
  "quantized_decomposed.add": ({ dtype }, ...args: Operand[]) => {
    const terms = [0, 5].map((i) => dequantize(args[i] as Tensor, { scale: args[i + 1], zero: args[i + 2] }));
    const [scale, zero, ...bounds] = args.slice(10);
    return quantize(
      floats(terms, (a, b) => a.add(b)),
      { scale, zero },
      bounds as unknown as Bounds,
      dtype,
    );
  },

  "torchao.choose_qparams_affine": chooseAffine,
  "torchao.quantize_affine": (
    { dtype },
    x: Tensor,
    block: Int[],
    scale: Tensor,
    zero?: Tensor,
    ...[, low, high]: number[]
  ) => quantize(x, { scale, zero, block }, boundsOf(dtype, low, high), dtype),
  "torchao.dequantize_affine": ({ dtype }, x: Tensor, block: Int[], scale: Tensor, zero?: Tensor) =>
    dequantize(x, { scale, zero, block }, dtype),
};
