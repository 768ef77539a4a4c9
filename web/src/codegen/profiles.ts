// What kernels are tuned for. Any profile runs on any adapter, so tests can force each one.
import type { AttentionTiling, Matrices, Tiling } from "./tiles.js";

export interface Profile {
  /** How many workgroups run side by side. */
  units: number;
  /** How many threads keep the device busy. */
  threads: number;
  /** How many vectors of sums a thread can keep in registers, where that is fewer than the largest tiles have. */
  mostSums?: number;
  /** As on a CPU, where a barrier switches between coroutines. */
  slowBarriers: boolean;
  /** Optional features, which come from the device. */
  subgroups?: boolean;
  matrices?: Matrices;
  /** Keep to WebGPU's default limits and features, whatever the device offers. */
  defaultLimits?: boolean;
  /** Override the rules, for tuning and for tests. */
  gemm?: Tiling;
  attention?: AttentionTiling;
}

const INTEGRATED = { units: 16, threads: 8192, mostSums: 8, slowBarriers: false };

export const PROFILES = {
  baseline: { ...INTEGRATED, defaultLimits: true },
  integrated: INTEGRATED,
  discrete: { units: 132, threads: 65536, slowBarriers: false },
  software: { units: 4, threads: 256, slowBarriers: true },
} satisfies Record<string, Profile>;

export type ProfileName = keyof typeof PROFILES;
