// One-op methods whose kernels are worth tuning, from descriptions such as "conv 1 56 64 64 3".
import { attentionTime, gemmTime, type Weights } from "../../web/src/codegen/cost.js";
import { PROFILES } from "../../web/src/codegen/profiles.js";
import type { AttentionShape, AttentionTiling, GemmShape, Tiling } from "../../web/src/codegen/tiles.js";
import type { Method } from "../../web/src/graph/graph.js";
import { Builder } from "../../web/test/builder.js";

const KINDS: Record<string, (b: Builder, sizes: number[]) => unknown> = {
  linear: (b, [M, N, K]) => b.call("linear", b.input(M, K), b.weight("float32", N, K), b.weight("float32", N)),
  int4: (b, [M, N, K]) => {
    const weight = b.call("xnnpack.dequantize_int4", b.weight("uint8", N, K / 2), b.weight("float32", N, K / 32), 32);
    b.call("linear", b.input(M, K), weight);
  },
  int8: (b, [M, N, K]) =>
    b.call("linear", b.input(M, K), b.call("mul", b.weight("int8", N, K), b.weight("float32", N, 1))),
  conv: (b, [batch, side, inputs, outputs, k]) => {
    const image = b.call("permute", b.input(batch, side, side, inputs), [0, 3, 1, 2]);
    const [weight, bias] = [b.weight("float32", outputs, inputs, k, k), b.weight("float32", outputs)];
    const sums = b.call("convolution", image, weight, bias, [1], [k >> 1], [1], false, [0], 1);
    b.call("permute", b.call("relu", sums), [0, 2, 3, 1]);
  },
  attention: (b, [heads, queries, keys, features]) =>
    b.call("et_vk.sdpa", ...[queries, keys, keys].map((length) => b.input(1, heads, length, features))),
};

export function methodOf(problem: string): Method {
  const [kind, ...sizes] = problem.split(" ");
  const builder = new Builder();
  KINDS[kind](builder, sizes.map(Number));
  return builder.method;
}

export function gemmShapeOf(problem: string): GemmShape {
  const [kind, ...words] = problem.split(" ");
  const sizes = words.map(Number);
  const [M, N, K] = kind === "conv" ? [sizes[0] * sizes[1] ** 2, sizes[3], sizes[2] * sizes[4] ** 2] : sizes;
  const run = { int4: 8, int8: 4 }[kind] ?? 1;
  return { batches: 1, M, N, K, run, packed: run > 1, masked: kind === "conv" && sizes[4] > 1 };
}

export const isAttention = (problem: string): boolean => problem.startsWith("attention");

export function attentionShapeOf(problem: string): AttentionShape {
  const [, batches, queries, keys, features] = problem.split(" ").map(Number);
  return { batches, queries, keys, keyFeatures: features, valueFeatures: features };
}

export type Choice = Tiling | AttentionTiling;

/** The cost model's microseconds for a problem's tilings. */
export function estimator(problem: string): (choice: Choice, weights?: Weights) => number {
  const [gemm, attention, { units }] = [gemmShapeOf(problem), attentionShapeOf(problem), PROFILES.discrete];
  return (choice, weights) =>
    "stages" in choice ? gemmTime(choice, gemm, units, weights) : attentionTime(choice, attention, units, weights);
}
