// The tilings that are worth timing for a problem.
import { estimate, type GemmShape, SHARED_VECTORS, stagedVectors, type Tiling } from "../../web/src/codegen/cost.js";
import type { Profile } from "../../web/src/codegen/profiles.js";
import { type AttentionTiling, candidatesFor } from "../../web/src/codegen/tiling.js";
import { shapeOf } from "./problems.js";

const GEMM = {
  stages: [0, 1, 2],
  rows: [1, 2, 4, 5, 7, 8, 16],
  quads: [1, 2],
  tx: [1, 2, 4, 8, 16, 32],
  ty: [1, 2, 4, 8, 16, 32],
  slices: [1, 2, 4, 8, 16, 32, 64, 128],
  depth: [1, 2, 4, 8],
  parts: [1, 2, 3, 4, 6, 8, 12, 16],
};
const ATTENTION = {
  rows: [1, 2, 4, 6, 8],
  tx: [4, 8, 16, 32, 64, 128, 256],
  ty: [1, 2, 4, 8, 16, 32],
  parts: [1, 2, 3, 4, 8, 16, 32],
};

function isSensibleGemm(t: Tiling, { M, N, K }: GemmShape): boolean {
  const [threads, rows, columns] = [t.tx * t.ty * t.slices, t.rows * t.ty, 4 * t.quads * t.tx];
  const shapely = M < 16 ? rows <= M && !t.stages : rows >= 8 && rows <= 2 * M && columns >= 16 && columns <= 2 * N;
  const fits = threads >= 32 && threads <= 256 && stagedVectors(t) <= SHARED_VECTORS;
  return (
    fits && shapely && t.rows * t.quads * t.depth <= (t.stages ? 64 : 16) && 4 * t.depth * t.slices * t.parts < 2 * K
  );
}

function isSensibleAttention(
  { rows, tx, ty, parts }: AttentionTiling,
  { M: heads, N: queries, K: keys }: GemmShape,
): boolean {
  const threads = tx * ty;
  if (queries === 1) return rows * ty === 1 && tx >= 64 && tx * parts <= keys;
  const launched = (heads * queries * tx * parts) / rows;
  const fits = threads >= 32 && threads <= 256 && threads * (rows + Math.ceil(rows / 4)) <= SHARED_VECTORS;
  return (
    fits &&
    ty > 1 &&
    tx <= 16 &&
    rows * ty >= 4 &&
    4 * tx * parts < keys + 64 &&
    launched > 2 ** 14 &&
    (launched < 2 ** 18 / rows || (parts === 1 && rows >= 4))
  );
}

function combinations<T>(space: Record<string, number[]>): T[] {
  const extend = (all: object[], [name, values]: [string, number[]]) =>
    all.flatMap((each) => values.map((value) => ({ ...each, [name]: value })));
  return Object.entries<number[]>(space).reduce(extend, [{}]) as T[];
}

function lowest<T>(items: readonly T[], count: number, cost: (item: T) => number): T[] {
  const costed = items.map((item) => ({ item, cost: cost(item) }));
  return costed
    .sort((a, b) => a.cost - b.cost)
    .slice(0, count)
    .map((each) => each.item);
}

/** A third are the runtime's own best candidates. The rest look good to the cost model, give or take its error. */
export function choicesFor(problem: string, count: number, { units }: Profile): Partial<Profile>[] {
  const shape = shapeOf(problem);
  if (problem.startsWith("attention")) {
    const all = combinations<AttentionTiling>(ATTENTION).filter((t) => isSensibleAttention(t, shape));
    return lowest(all, count, Math.random).map((attention) => ({ attention }));
  }
  const own = lowest(candidatesFor(shape), Math.ceil(count / 3), (t) => estimate(t, shape, units));
  const all = combinations<Tiling>(GEMM).filter((t) => isSensibleGemm(t, shape));
  const others = lowest(all, count - own.length, (t) => estimate(t, shape, units) * (1 + Math.random()));
  return [...own, ...others].map((gemm) => ({ gemm }));
}
