// Estimates how long a kernel takes with a tiling. The weights are a fit to timings on NVIDIA's Hopper (bench/tune).
import {
  type AttentionShape,
  type AttentionTiling,
  attentionConstants,
  type GemmShape,
  keysInBlock,
  pieceOf,
  type Tiling,
} from "./tiles.js";

/** In cycles, but for the last four, which are in microseconds. */
export const WEIGHTS = {
  multiply: 0.637,
  fetch: 28.4,
  maskedFetch: 73.9,
  unpack: 5.28,
  sharedPort: 2.24,
  sharedWrite: 0.431,
  line: 2.38,
  latency: 290,
  directLatency: 78.9,
  serial: 2.47,
  store: 140,
  meet: 81.6,
  registers: 10.8,
  phase: 510,
  directValue: 14,
  attentionRegisters: 73,
  launch: 2.31,
  merge: 2.72,
  scratch: 0.0000023,
  weightBytes: 4.09e-7,
};

export type Weights = typeof WEIGHTS;

/** Memory is taken to be as much slower as a device has fewer units than this. */
const FITTED_UNITS = 132;
const CYCLES_PER_US = 1750;
const REGISTER_FILE = 65536;

/** A smooth maximum: limits that are close to each other both show. */
const worst = (...times: number[]): number => Math.cbrt(times.reduce((sum, time) => sum + time ** 3, 0));

/** A unit's workgroups, and what each thread does in a step. `port` is its time at the cache, and `wait` its stall. */
type Step = Record<"perUnit" | "warps" | "registers" | "instructions" | "port" | "wait", number>;

function cyclesOf({ perUnit, warps, registers, instructions, port, wait }: Step, w: Weights): number {
  const resident = Math.max(Math.min(Math.floor(REGISTER_FILE / (32 * warps * registers)), 32, 64 / warps), 1);
  const latency = Math.ceil(perUnit / resident) * (wait + w.serial * instructions);
  return worst(latency, Math.ceil((perUnit * warps) / 4) * instructions, perUnit * warps * port);
}

const mergeTime = (parts: number, results: number, units: number, w: Weights): number =>
  parts > 1 ? w.merge + (w.scratch * FITTED_UNITS * parts * results) / units : 0;

/** In microseconds. */
export function gemmTime(t: Tiling, shape: GemmShape, units: number, w = WEIGHTS): number {
  const { batches, M, N, K, masked, packed } = shape;
  const run = t.stages ? pieceOf(t, shape) : shape.run;
  const { stages, rows, quads, tx, ty, slices, depth, parts } = t;
  const [threads, tileRows, tileQuads, stepQuads] = [tx * ty * slices, rows * ty, quads * tx, depth * slices];
  const warps = Math.ceil(threads / 32);
  const groups = batches * Math.ceil(M / tileRows) * Math.ceil(N / 4 / tileQuads) * parts;
  const perUnit = Math.ceil(groups / units);
  const steps = Math.ceil(K / parts / 4 / stepQuads);

  // What one thread does in one step.
  const loadsA = stages ? Math.ceil((tileRows * stepQuads) / threads) : rows * depth;
  const loadsB = stages ? Math.ceil((4 * stepQuads * tileQuads) / run / threads) : Math.ceil((4 * depth) / run) * quads;
  const sharedReads = stages ? (rows + 4 * quads) * depth : 0;
  const instructions =
    w.multiply * 16 * rows * quads * depth +
    w.fetch * (loadsA + loadsB) +
    (masked ? w.maskedFetch * loadsA : 0) +
    (packed ? w.unpack * 4 * run * loadsB : 0);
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
    w.registers +
    4 * (rows * quads + (stages ? rows + 4 * quads : 0) + loadsA + loadsB * (packed ? 2 : stages ? run : 1));
  const wait = stages ? w.latency : w.directLatency;
  const step = cyclesOf({ perUnit, warps, registers, instructions, port, wait }, w);
  const ending =
    rows * quads * (w.store / slices + (slices > 1 ? w.meet : 0)) * Math.max((perUnit * warps) / 4, 1) +
    (w.meet * slices) / 4;
  const memory = (w.weightBytes * FITTED_UNITS * batches * N * K * 4) / (packed ? shape.run : 1) / units;
  return (
    w.launch + worst((steps * step + ending) / CYCLES_PER_US, memory) + mergeTime(parts, batches * M * N, units, w)
  );
}

/** In microseconds, for the tiled kernel. */
export function attentionTime(t: AttentionTiling, shape: AttentionShape, units: number, w = WEIGHTS): number {
  const { rows, runs, tx, ty, parts } = t;
  const { batches, queries, keys, valueFeatures } = shape;
  const { QUADS, DEPTH, CHUNKS, QUERY_TURNS, KEY_TURNS, VALUE_TURNS } = attentionConstants(t, shape);
  const perUnit = Math.ceil((batches * Math.ceil(queries / rows / ty) * parts) / units);
  const blocks = Math.ceil(keys / parts / keysInBlock(t));

  // What one thread does for one block of keys.
  const staged = (QUERY_TURNS + KEY_TURNS) * CHUNKS + 4 * VALUE_TURNS * runs;
  const valueReads = 4 * QUADS * tx * runs;
  const reads = (rows + 4 * runs) * DEPTH * CHUNKS + rows * tx * runs + valueReads;
  const instructions =
    w.multiply * 16 * rows * runs * (DEPTH * CHUNKS + QUADS * tx) +
    w.fetch * staged +
    (VALUE_TURNS ? 0 : w.directValue * valueReads);
  const port = w.sharedPort * reads + (w.sharedWrite + 4 * w.line) * staged;
  const registers = w.attentionRegisters + 4 * (rows * (runs + QUADS + 1) + QUERY_TURNS + KEY_TURNS + 4 * VALUE_TURNS);
  const wait = w.phase * (CHUNKS + runs + 1);
  const block = cyclesOf({ perUnit, warps: Math.ceil((tx * ty) / 32), registers, instructions, port, wait }, w);
  const spill = Math.max(registers / 256, 1) ** 2;
  return (
    w.launch + (blocks * block * spill) / CYCLES_PER_US + mergeTime(parts, batches * queries * valueFeatures, units, w)
  );
}
