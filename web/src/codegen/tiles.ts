// How the gemm and attention kernels cut up their work, and what follows from a tiling.

/** WebGPU's default 16 KiB of workgroup memory, in vectors of four floats. */
export const SHARED_VECTORS = 1024;

/** The side of a device's subgroup matrices, and the size of its subgroups. */
export interface Matrices {
  side: number;
  subgroup: number;
}

/** The names are those of wgsl/gemm.wgsl. */
export interface Tiling {
  /** How many steps' operands workgroup memory holds. With none, threads read for themselves. */
  stages: number;
  rows: number;
  quads: number;
  tx: number;
  ty: number;
  slices: number;
  depth: number;
  /** Cuts K among workgroups, at the cost of a second dispatch. */
  parts: number;
  matrices?: Matrices;
}

export interface GemmShape {
  batches: number;
  M: number;
  N: number;
  K: number;
  /** How many steps along K share a load of B. More than one means that B is `packed`, or contiguous along K. */
  run: number;
  packed: boolean;
  /** Whether A is read under a condition, as a padded convolution's is. */
  masked: boolean;
  /** Whether both factors are float16. */
  half?: boolean;
}

const withPadding = ({ stages, rows, quads, tx, ty, slices, depth }: Tiling, padding: number): number =>
  stages * (rows * ty * (depth * slices + padding) + 4 * depth * slices * quads * tx);

export const paddingOf = (t: Tiling): number => +(t.depth * t.slices >= 8 && withPadding(t, 1) <= SHARED_VECTORS);
export const stagedVectors = (t: Tiling): number => withPadding(t, paddingOf(t));

/** The steps along K that a thread stages of B at a time. Threads share out a packed word, so that all unpack. */
export function pieceOf({ quads, ty, slices, depth }: Tiling, { run, packed }: GemmShape): number {
  const even = 2 ** Math.floor(Math.log2((4 * depth * quads) / ty));
  return Math.min(run, 4 * depth * slices, packed ? Math.max(even, 2) : run);
}

/** The names are those of wgsl/attention.wgsl. With one row in all, wgsl/attention_row.wgsl runs on `tx` threads. */
export interface AttentionTiling {
  rows: number;
  runs: number;
  tx: number;
  ty: number;
  /** The most runs of four features that are staged at a time. */
  depth: number;
  /** Cuts the keys among workgroups. */
  parts: number;
}

export type AttentionShape = Record<"batches" | "queries" | "keys" | "keyFeatures" | "valueFeatures", number>;

export const isSingle = ({ rows, ty }: AttentionTiling): boolean => rows * ty === 1;
export const keysInBlock = (t: AttentionTiling): number => (isSingle(t) ? t.tx : 4 * t.runs * t.tx);

/** The constants of wgsl/attention.wgsl. */
export function attentionConstants(t: AttentionTiling, { keyFeatures, valueFeatures }: AttentionShape) {
  const { rows, runs, tx, ty, depth } = t;
  const [THREADS, queries, keys, depthQuads] = [tx * ty, rows * ty, keysInBlock(t), Math.ceil(keyFeatures / 4)];
  const CHUNKS = Math.ceil(depthQuads / Math.min(depth, Math.floor((SHARED_VECTORS - 8) / (queries + keys + 1))));
  const [DEPTH, QUADS] = [Math.ceil(depthQuads / CHUNKS), Math.ceil(valueFeatures / 4 / tx)];
  // Lines are padded against bank conflicts.
  const STRIDE = queries + keys + Math.ceil(8 / DEPTH);
  const withValues = rows * THREADS + 4 * tx * QUADS * tx;
  const stagesValues = withValues <= SHARED_VECTORS;
  return {
    THREADS,
    TX: tx,
    TY: ty,
    ROWS: rows,
    ROW_QUADS: Math.ceil(rows / 4),
    RUNS: runs,
    QUADS,
    DEPTH,
    CHUNKS,
    STRIDE,
    UNROLL: 2 - (DEPTH % 2),
    QUERY_TURNS: Math.ceil((queries * DEPTH) / THREADS),
    KEY_TURNS: Math.ceil((keys * DEPTH) / THREADS),
    VALUE_TURNS: stagesValues ? Math.ceil((tx * QUADS * tx) / THREADS) : 0,
    SHARED: Math.max(STRIDE * DEPTH, stagesValues ? withValues : rows * THREADS),
  };
}
