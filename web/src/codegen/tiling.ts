// Chooses tiles by shape and device.
import { LONG_SUM } from "../lower/reduce.js";
import { powerOfTwoAbove } from "./access.js";
import { attentionTime, gemmTime } from "./cost.js";
import type { Profile } from "./profiles.js";
import type { AttentionShape, AttentionTiling, GemmShape, Matrices, Tiling } from "./tiles.js";

const tiling = ([stages, rows, quads, tx, ty, slices, depth]: number[], parts = 1): Tiling => ({
  stages,
  rows,
  quads,
  tx,
  ty,
  slices,
  depth,
  parts,
});

/** Tiles that did well in bench/tune: stages, rows, quads, tx, ty, slices, depth. */
const FOR_MANY_ROWS = [
  [1, 16, 2, 32, 8, 1, 2],
  [2, 16, 2, 16, 8, 1, 2],
  [1, 8, 2, 16, 16, 1, 4],
  [1, 8, 2, 16, 8, 1, 4],
  [1, 8, 2, 8, 8, 1, 2],
  [1, 4, 3, 8, 16, 1, 4],
  [1, 6, 2, 8, 4, 4, 2],
  [1, 8, 2, 4, 16, 1, 4],
  [1, 5, 2, 8, 8, 2, 4],
  [1, 8, 1, 16, 8, 1, 4],
  [1, 8, 1, 16, 4, 2, 4],
  [1, 8, 1, 16, 4, 4, 2],
  [1, 8, 1, 8, 2, 8, 2],
  [1, 7, 1, 8, 4, 8, 2],
  [1, 6, 1, 8, 4, 8, 2],
  [1, 5, 1, 8, 4, 4, 4],
  [1, 4, 1, 8, 4, 8, 2],
  [1, 4, 1, 8, 4, 4, 2],
  [1, 4, 2, 4, 4, 8, 2],
  [1, 4, 1, 8, 8, 4, 4],
  [1, 4, 1, 8, 8, 2, 4],
  [1, 4, 1, 8, 8, 1, 4],
  [1, 4, 1, 4, 4, 8, 2],
  [1, 2, 1, 4, 4, 16, 2],
  [0, 4, 1, 4, 2, 16, 1],
];
/** For up to 16 columns. */
const FOR_FEW_COLUMNS = [
  [1, 5, 1, 1, 8, 4, 2],
  [1, 2, 1, 1, 16, 2, 4],
  [1, 4, 1, 2, 8, 4, 2],
  [1, 4, 2, 2, 16, 1, 2],
  [1, 5, 1, 4, 8, 2, 4],
];
/** Listed for one row. With up to `MOST_KEPT_ROWS`, each thread keeps them all. */
const FOR_FEW_ROWS = [
  [0, 1, 1, 16, 1, 8, 2],
  [0, 1, 1, 8, 1, 32, 4],
  [0, 1, 1, 4, 1, 32, 2],
  [0, 1, 1, 2, 1, 128, 2],
  [0, 1, 1, 2, 1, 64, 2],
  [0, 1, 1, 1, 1, 64, 2],
];
const MOST_KEPT_ROWS = 4;
const PARTS = [1, 2, 3, 4, 6, 8, 12, 16];
/** A dispatch costs the browser's CPU 2.5 µs, which mostly pass while the GPU works. */
const HOST_COST = 1;

function quickest<T extends { parts: number }>(candidates: readonly T[], time: (t: T) => number): T {
  const times = candidates.map((t) => time(t) + (t.parts > 1 ? HOST_COST : 0));
  return candidates[times.indexOf(Math.min(...times))];
}

/** A tile with a row or three less for each thread may leave less of the last one empty. */
const shorter = (tile: number[]): number[][] =>
  tile[1] === 8 && tile[4] <= 8 ? [tile, tile.with(1, 7), tile.with(1, 5)] : [tile];

export function candidatesFor({ M, N, K }: GemmShape): Tiling[] {
  const forManyRows = [...FOR_MANY_ROWS.flatMap(shorter), ...(N <= 16 ? FOR_FEW_COLUMNS : [])];
  const tiles = M <= MOST_KEPT_ROWS ? FOR_FEW_ROWS.map((tile) => tile.with(1, M)) : forManyRows;
  const all = tiles.flatMap((tile) => PARTS.map((parts) => tiling(tile, parts)));
  return all.filter((t) => t.parts === 1 || 4 * t.depth * t.slices * t.parts <= K);
}

/** From the largest tile to the smallest, for 32 threads to a subgroup. */
const FOR_MATRICES = [
  [1, 8, 2, 16, 16, 1, 4],
  [1, 8, 1, 16, 8, 1, 8],
];
/** A smaller product, in multiplications for each unit, waits for memory rather than for arithmetic. */
const WORTH_MATRICES = 1 << 19;

function withMatrices({ batches, M, N, K }: GemmShape, matrices: Matrices, units: number): Tiling {
  const groupsWith = ([, rows, quads, tx, ty]: number[]) =>
    batches * Math.ceil(M / rows / ty) * Math.ceil(N / 4 / quads / tx);
  const tile =
    FOR_MATRICES.find((each) => N >= 4 * each[2] * each[3] && groupsWith(each) >= 1.5 * units) ?? FOR_MATRICES[1];
  const parts = Math.max(Math.min(Math.floor((2 * units) / groupsWith(tile)), Math.floor(K / 256)), 1);
  const fewer = 32 / matrices.subgroup;
  return { ...tiling(tile, parts), rows: tile[1] * fewer, ty: tile[4] / fewer, matrices };
}

export function chooseTiling(shape: GemmShape, profile: Profile): Tiling {
  if (profile.gemm) return profile.gemm;
  const { batches, M, N, K, run, half } = shape;
  if (half && profile.matrices && Math.min(M, N, K) >= 32 && batches * M * N * K >= WORTH_MATRICES * profile.units)
    return withMatrices(shape, profile.matrices, profile.units);
  if (profile.slowBarriers) {
    const tx = M > 8 ? Math.min(powerOfTwoAbove(N / 8), 4) : 4;
    const tile = [0, Math.min(M, 8), N > 4 ? 2 : 1, tx, M > 8 ? 16 / tx : 1, 1, run > 4 ? 2 : 1];
    return tiling(tile, Math.min(Math.ceil(K / LONG_SUM), 64));
  }
  const fitting = candidatesFor(shape).filter((t) => t.rows * t.quads <= (profile.mostSums ?? Infinity));
  return quickest(fitting, (t) => gemmTime(t, shape, profile.units));
}

/** Up to this many queries for the same keys get a workgroup each. */
export const FEW_QUERIES = 8;
/** A cache that grows past this many keys is shared among workgroups. */
export const FEW_KEYS = 512;

const attentionTiling = ([rows, runs, tx, ty, depth]: number[], parts = 1): AttentionTiling => ({
  rows,
  runs,
  tx,
  ty,
  depth,
  parts,
});

/** Tiles that did well in bench/tune: rows, runs, tx, ty, depth. */
const FOR_MANY_QUERIES = [
  [4, 2, 8, 16, 4],
  [7, 1, 8, 8, 4],
  [5, 1, 8, 8, 8],
  [3, 2, 8, 16, 4],
  [4, 1, 8, 8, 8],
  [8, 1, 16, 8, 4],
  [2, 1, 16, 8, 8],
  [2, 1, 8, 16, 8],
  [1, 2, 8, 16, 8],
];

export const attentionCandidates = (): AttentionTiling[] =>
  FOR_MANY_QUERIES.flatMap((tile) => [1, 2, 3, 4, 8].map((parts) => attentionTiling(tile, parts)));

export function chooseAttention(shape: AttentionShape, profile: Profile): AttentionTiling {
  const { attention, units, slowBarriers, mostSums = Infinity } = profile;
  if (attention) return attention;
  const { batches, queries, keys } = shape;
  if (queries <= FEW_QUERIES) {
    const parts =
      keys > FEW_KEYS ? Math.min(powerOfTwoAbove(units / batches / queries), powerOfTwoAbove(keys / 256), 16) : 1;
    return attentionTiling([1, 1, slowBarriers ? 64 : 256, 1, 1], parts);
  }
  if (slowBarriers) return attentionTiling([4, 1, 8, 4, 16]);
  // A thread keeps about as many sums again for its results.
  const fitting = attentionCandidates().filter((t) => 2 * t.rows * t.runs <= mostSums);
  return quickest(fitting, (t) => attentionTime(t, shape, units));
}
