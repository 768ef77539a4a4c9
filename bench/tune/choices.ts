// The tilings that are worth timing for a problem.
import type { Profile } from "../../web/src/codegen/profiles.js";
import {
  type AttentionShape,
  type AttentionTiling,
  type GemmShape,
  keysInBlock,
  SHARED_VECTORS,
  stagedVectors,
  type Tiling,
} from "../../web/src/codegen/tiles.js";
import { attentionCandidates, candidatesFor } from "../../web/src/codegen/tiling.js";
import { attentionShapeOf, type Choice, estimator, gemmShapeOf, isAttention } from "./problems.js";

const GEMM = {
  stages: [0, 1, 2],
  rows: [1, 2, 4, 5, 6, 7, 8, 10, 12, 16],
  quads: [1, 2, 3, 4],
  tx: [1, 2, 4, 8, 16, 32],
  ty: [1, 2, 4, 8, 16, 32, 64],
  slices: [1, 2, 4, 8, 16, 32, 64, 128],
  depth: [1, 2, 4, 8],
  parts: [1, 2, 3, 4, 6, 8, 12, 16],
};
const ATTENTION = {
  rows: [1, 2, 3, 4, 5, 6, 7, 8],
  runs: [1, 2, 4],
  tx: [4, 8, 16],
  ty: [2, 4, 8, 16, 32],
  depth: [2, 4, 8],
  parts: [1, 2, 3, 4, 6, 8],
};

const isWorkgroup = (threads: number) => threads >= 32 && threads <= 256;

function isSensibleGemm(t: Tiling, { M, N, K }: GemmShape): boolean {
  const [rows, columns, sums] = [t.rows * t.ty, 4 * t.quads * t.tx, t.rows * t.quads];
  const isWide = columns >= Math.min(N, 16) && columns <= Math.max(2 * N, 4);
  const shapely = M < 16 ? rows <= M && !t.stages : rows >= 8 && rows <= 2 * M && isWide;
  const fits = isWorkgroup(t.tx * t.ty * t.slices) && sums <= 32 && sums * t.depth <= (t.stages ? 64 : 16);
  return fits && shapely && 4 * t.depth * t.slices * t.parts < 2 * K && stagedVectors(t) <= SHARED_VECTORS;
}

function isSensibleAttention(t: AttentionTiling, { keys }: AttentionShape): boolean {
  const fits = isWorkgroup(t.tx * t.ty) && t.tx * t.ty * t.rows <= SHARED_VECTORS && t.rows * t.runs <= 8;
  return fits && keysInBlock(t) * t.parts < keys + 64;
}

function combinations<T extends object>(space: Record<string, number[]>, keep: (each: T) => boolean): T[] {
  const [dimensions, current, kept] = [Object.entries(space), {} as Record<string, number>, [] as T[]];
  const visit = (d: number): void => {
    if (d === dimensions.length) return void (keep(current as T) && kept.push({ ...current } as T));
    for (const value of dimensions[d][1]) {
      current[dimensions[d][0]] = value;
      visit(d + 1);
    }
  };
  visit(0);
  return kept;
}

function lowest<T>(items: readonly T[], count: number, cost: (item: T) => number): T[] {
  const costed = items.map((item) => ({ item, cost: cost(item) }));
  return costed
    .sort((a, b) => a.cost - b.cost)
    .slice(0, count)
    .map((each) => each.item);
}

/** A third are the runtime's own best candidates. The rest look good to the cost model, give or take its error. */
function promising<T extends Choice>(problem: string, count: number, own: readonly T[], all: readonly T[]): T[] {
  const estimate = estimator(problem);
  const best = lowest(own, Math.ceil(count / 3), estimate);
  return [...best, ...lowest(all, count - best.length, (t) => estimate(t) * (1 + 0.6 * Math.random()))];
}

export function choicesFor(problem: string, count: number): Partial<Profile>[] {
  if (isAttention(problem)) {
    const shape = attentionShapeOf(problem);
    const all = combinations<AttentionTiling>(ATTENTION, (t) => isSensibleAttention(t, shape));
    return promising(problem, count, attentionCandidates(), all).map((attention) => ({ attention }));
  }
  const shape = gemmShapeOf(problem);
  const all = combinations<Tiling>(GEMM, (t) => isSensibleGemm(t, shape));
  return promising(problem, count, candidatesFor(shape), all).map((gemm) => ({ gemm }));
}
