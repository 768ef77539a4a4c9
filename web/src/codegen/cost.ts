// Estimates how long a gemm takes with a tiling. The weights are a fit to timings on NVIDIA's Hopper (bench/tune).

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
  /** How many steps along K share a load of B. More than one means that B is packed, or contiguous along K. */
  run: number;
  /** Whether A is read under a condition, as a padded convolution's is. */
  masked: boolean;
  /** Whether both factors are float16. */
  half?: boolean;
}

const withPadding = ({ stages, rows, quads, tx, ty, slices, depth }: Tiling, padding: number): number =>
  stages * (rows * ty * (depth * slices + padding) + 4 * depth * slices * quads * tx);

export const paddingOf = (t: Tiling): number => +(t.depth * t.slices >= 8 && withPadding(t, 1) <= SHARED_VECTORS);
export const stagedVectors = (t: Tiling): number => withPadding(t, paddingOf(t));

/** In cycles, but for the last four, which are in microseconds. */
export const WEIGHTS = {
  multiply: 0.643,
  sharedRead: 2.64,
  fetch: 25.8,
  maskedFetch: 48.5,
  unpack: 6.75,
  sharedPort: 3.05,
  sharedWrite: 3.93,
  line: 1.26,
  latency: 223,
  directLatency: 65.2,
  serial: 2.47,
  store: 102,
  meet: 62.3,
  registers: 7.98,
  launch: 2.08,
  merge: 2.86,
  scratch: 0.00000108,
  weightBytes: 4.8e-7,
};

const CYCLES_PER_US = 1750;
const REGISTER_FILE = 65536;

/** A smooth maximum: limits that are close to each other both show. */
const worst = (...times: number[]): number => Math.cbrt(times.reduce((sum, time) => sum + time ** 3, 0));

export function estimate(t: Tiling, { batches, M, N, K, run, masked }: GemmShape, units: number, w = WEIGHTS): number {
  const { stages, rows, quads, tx, ty, slices, depth, parts } = t;
  const [threads, tileRows, tileQuads, stepQuads] = [tx * ty * slices, rows * ty, quads * tx, depth * slices];
  const warps = Math.ceil(threads / 32);
  const groups = batches * Math.ceil(M / tileRows) * Math.ceil(N / 4 / tileQuads) * parts;
  const steps = Math.ceil(K / parts / 4 / stepQuads);

  // What one thread does in one step.
  const loadsA = stages ? Math.ceil((tileRows * stepQuads) / threads) : rows * depth;
  const loadsB = stages ? Math.ceil((4 * stepQuads * tileQuads) / run / threads) : Math.ceil((4 * depth) / run) * quads;
  const sharedReads = stages ? (rows + 4 * quads) * depth : 0;
  const instructions =
    w.multiply * 16 * rows * quads * depth +
    w.sharedRead * sharedReads +
    w.fetch * (loadsA + loadsB) +
    (masked ? w.maskedFetch * loadsA : 0) +
    (run > 1 ? w.unpack * 4 * run * loadsB : 0);
  // How many cache lines a warp touches in one load.
  const linesA = stages ? 32 / Math.min(stepQuads, 8) : Math.max((32 / tx) * (ty > 1 ? 1 : depth / 8), 1);
  const linesB = stages
    ? 32 / Math.min(tileQuads, 8)
    : Math.max(32 / Math.min(tx, 8) / Math.min(ty, Math.max(32 / tx, 1)), 1);
  const port =
    w.sharedPort * sharedReads +
    (stages ? w.sharedWrite * (loadsA + loadsB * run) : 0) +
    w.line * (loadsA * linesA + loadsB * linesB);

  const registers =
    w.registers + 4 * (rows * quads + (stages ? rows + 4 * quads : 0) + loadsA + loadsB * (stages ? run : 1));
  const resident = Math.max(Math.min(Math.floor(REGISTER_FILE / (32 * warps * registers)), 32, 64 / warps), 1);
  const perUnit = Math.ceil(groups / units);
  const latency = Math.ceil(perUnit / resident) * ((stages ? w.latency : w.directLatency) + w.serial * instructions);
  const step = worst(latency, Math.ceil((perUnit * warps) / 4) * instructions, perUnit * warps * port);
  const ending =
    rows * quads * (w.store / slices + (slices > 1 ? w.meet : 0)) * Math.max((perUnit * warps) / 4, 1) +
    (w.meet * slices) / 4;
  const memory = (w.weightBytes * 132 * batches * N * K * 4) / run / units;
  const merge = parts > 1 ? w.merge + (w.scratch * 132 * parts * batches * M * N) / units : 0;
  return w.launch + worst((steps * step + ending) / CYCLES_PER_US, memory) + merge;
}
