// Chooses tiles by shape and device.
import { powerOfTwoAbove } from "./access.js";
import type { Profile } from "./profiles.js";

/** WebGPU's default 16 KiB of workgroup memory, in vectors of four floats. */
export const SHARED_VECTORS = 1024;

/** The names are those of wgsl/gemm.wgsl. `parts` cuts K among workgroups, at the cost of a second dispatch. */
export interface Tiling {
  /** How many steps' operands workgroup memory holds. With none, threads read for themselves. */
  stages: number;
  rows: number;
  quads: number;
  tx: number;
  ty: number;
  slices: number;
  depth: number;
  parts: number;
}

export interface GemmShape {
  batches: number;
  M: number;
  N: number;
  K: number;
  /** How many steps along K share a load of B. */
  run: number;
}

const tiling = (stages: number, [rows, quads, tx, ty, slices, depth]: number[]): Tiling => ({
  stages,
  rows,
  quads,
  tx,
  ty,
  slices,
  depth,
  parts: 1,
});

const withPadding = ({ stages, rows, quads, tx, ty, slices, depth }: Tiling, padding: number): number =>
  stages * (rows * ty * (depth * slices + padding) + 4 * depth * slices * quads * tx);

export const paddingOf = (t: Tiling): number => +(t.depth * t.slices >= 8 && withPadding(t, 1) <= SHARED_VECTORS);
export const stagedVectors = (t: Tiling): number => withPadding(t, paddingOf(t));

export function chooseTiling({ batches, M, N, K, run }: GemmShape, profile: Profile): Tiling {
  if (profile.gemm) return profile.gemm;
  if (profile.slowBarriers) return tiling(0, [Math.min(M, 8), N > 4 ? 2 : 1, 4, M > 8 ? 4 : 1, 1, run > 4 ? 2 : 1]);
  if (M <= 4) {
    const tx = N * batches >= 64 * profile.units ? 16 : 4;
    return tiling(0, [M, 1, tx, 1, Math.min(256 / tx, powerOfTwoAbove(K / 16)), 2]);
  }
  const tiles = (rows: number, columns: number) => batches * Math.ceil(M / rows) * Math.ceil(N / columns);
  if (tiles(64, 64) >= 2 * profile.units) return tiling(1, [8, 1, 16, 8, 1, 4]);
  if (tiles(32, 32) >= 2 * profile.units || K < 64) return tiling(1, [4, 1, 8, 8, 1, 4]);
  const parts = Math.max(1, Math.min(Math.floor(profile.units / tiles(32, 32)), Math.floor(K / 256)));
  return { ...tiling(1, [4, 1, 8, 8, 4, 4]), parts };
}

/** The names are those of wgsl/attention.wgsl. With one row in all, wgsl/attention_row.wgsl runs on `tx` threads. */
export interface AttentionTiling {
  rows: number;
  tx: number;
  ty: number;
  /** Cuts the keys among workgroups. */
  parts: number;
}

export function chooseAttention(
  { batches, queries, features, keys }: Record<"batches" | "queries" | "features" | "keys", number>,
  profile: Profile,
): AttentionTiling {
  if (profile.attention) return profile.attention;
  if (queries <= 8)
    return {
      rows: 1,
      tx: profile.slowBarriers ? 64 : 256,
      ty: 1,
      parts: keys > 1024 && batches * queries < profile.units ? 8 : 1,
    };
  const tx = features > 32 ? 16 : 8;
  return { rows: batches * queries >= 32 * profile.units ? 4 : 2, tx, ty: 8, parts: 1 };
}
