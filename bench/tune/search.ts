// Searches for the fastest tiling of one problem: random ones first, then neighbours of the best so far.
import type { Profile } from "../../web/src/codegen/profiles.js";
import { type AttentionTiling, SHARED_VECTORS, stagedVectors, type Tiling } from "../../web/src/codegen/tiling.js";
import { Staging, storageBuffer } from "../../web/src/gpu/buffers.js";
import { type Gpu, openGpu } from "../../web/src/gpu/device.js";
import { Sequence } from "../../web/src/gpu/sequence.js";
import type { Method, TensorValue } from "../../web/src/graph/graph.js";
import { hint } from "../../web/src/lower/int.js";
import type { Tensor } from "../../web/src/lower/tensor.js";
import { bytesFor } from "../../web/src/plan/memory.js";
import { compile } from "../../web/src/plan/plan.js";
import { methodOf } from "./problems.js";

type Choice = Record<string, number>;
type Sample = { choice?: Choice; us: number; error?: string };

const GEMM = {
  stages: [0, 1, 2],
  rows: [1, 2, 4, 8],
  quads: [1, 2],
  tx: [1, 2, 4, 8, 16, 32],
  ty: [1, 2, 4, 8, 16, 32],
  slices: [1, 2, 4, 8, 16, 32, 64, 128],
  depth: [1, 2, 4, 8],
  parts: [1, 2, 3, 4, 6, 8, 12, 16],
};
const ATTENTION = {
  rows: [1, 2, 4, 8],
  tx: [4, 8, 16, 32, 64, 128, 256],
  ty: [1, 2, 4, 8, 16, 32],
  parts: [1, 2, 3, 4, 8, 16, 32],
};

function isSensibleGemm(t: Tiling, [M, N, K]: number[], { threads: enough }: Profile): boolean {
  const [threads, rows, columns] = [t.tx * t.ty * t.slices, t.rows * t.ty, 4 * t.quads * t.tx];
  const launched = Math.ceil(M / rows) * Math.ceil(N / columns) * t.parts * threads;
  const crowded = launched > 3 * enough && (t.slices * t.parts > 1 || (M >= 64 && t.rows < 4));
  const sparse = launched < Math.min(enough / 6, (M * N * K) / 256);
  const shapely = M < 16 ? rows <= M && !t.stages : rows >= 8 && rows <= 2 * M && columns >= 16 && columns <= 2 * N;
  const fits =
    threads >= 32 &&
    threads <= 256 &&
    stagedVectors(t) <= SHARED_VECTORS &&
    t.rows * t.quads * t.depth <= (t.stages ? 64 : 16);
  return fits && shapely && !crowded && !sparse && 4 * t.depth * t.slices * t.parts < 2 * K;
}

function isSensibleAttention({ rows, tx, ty, parts }: AttentionTiling, [, queries, keys]: number[]): boolean {
  if (queries === 1) return rows * ty === 1 && tx >= 32 && tx * parts <= keys;
  return (
    rows * ty >= 4 &&
    tx <= 32 &&
    tx * ty >= 32 &&
    tx * ty * (rows + Math.ceil(rows / 4)) <= SHARED_VECTORS &&
    tx * ty <= 256 &&
    4 * tx * parts < keys + 64 &&
    parts <= 8
  );
}

/** Each repeat has weights of its own, so that large ones come from memory as they do in a model. */
const REPEATS = 10;
const NOISE = Float32Array.from({ length: 1 << 18 }, (_, i) => Math.sin(i * i));

class Stopwatch {
  private readonly buffers = new Map<string, GPUBuffer>();
  private expected?: Float32Array;

  constructor(
    private readonly gpu: Gpu,
    private readonly method: Method,
  ) {}

  async time(profile: Profile): Promise<number> {
    const { gpu, method } = this;
    const { device } = gpu;
    const inputs = method.inputs.map((ref) => ({ shape: (method.values[ref] as TensorValue).shape }));
    const plan = compile(
      method,
      { inputs, readBack: [], seed: 0 },
      { profile, limits: gpu.limits, fusion: true, nameOf: () => "packed" },
    );
    const repeats = gpu.adapter.software ? 1 : REPEATS;
    const sequence = new Sequence(gpu, Array(repeats).fill(plan.perRun).flat());
    await sequence.compile();
    const bufferOf = (repeat: number) => (x: Tensor) => {
      const name =
        x.source.kind === "input"
          ? `input ${x.source.position}`
          : plan.keyOf(x)
            ? `${x.dtype} ${repeat}`
            : `result ${plan.outputs.includes(x)}`;
      return this.buffer(name, bytesFor(hint(x.numel)));
    };
    for (const i of sequence.kernels.keys())
      sequence.bind(i, bufferOf(Math.floor(i / plan.perRun.length)), this.buffer("status", 16));
    sequence.resize([]);

    const querySet = device.createQuerySet({ type: "timestamp", count: 2 });
    const stamps = device.createBuffer({ size: 16, usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC });
    const result = { buffer: bufferOf(0)(plan.outputs[0]), bytes: Math.min(4 * hint(plan.outputs[0].numel), 1 << 18) };
    const staging = new Staging(gpu);
    let best = Infinity;
    for (let attempt = 0; attempt < 3; attempt++) {
      const encoder = device.createCommandEncoder();
      encoder.clearBuffer(result.buffer);
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 0, endOfPassWriteIndex: 1 };
      sequence.encode(encoder, 0, sequence.kernels.length, { timestampWrites });
      encoder.resolveQuerySet(querySet, 0, 2, stamps, 0);
      const [times, values] = await staging.read(encoder, [{ buffer: stamps, bytes: 16 }, result]);
      const [start, end] = new BigInt64Array(times);
      best = Math.min(best, Number(end - start) / 1000 / repeats);
      this.check(new Float32Array(values));
    }
    staging.dispose();
    querySet.destroy();
    return best;
  }

  private check(values: Float32Array): void {
    this.expected ??= values;
    const scale = this.expected.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
    const at = this.expected.findIndex((x, i) => !(Math.abs(x - values[i]) <= 1e-4 * scale));
    if (at >= 0) throw new Error(`element ${at} is ${values[at]}, and ${this.expected[at]} by the rule`);
  }

  private buffer(name: string, size: number): GPUBuffer {
    const key = `${name} ${size}`;
    const buffer = this.buffers.get(key) ?? storageBuffer(this.gpu, size);
    for (let at = 0; !this.buffers.has(key) && at < size; at += NOISE.byteLength)
      this.gpu.device.queue.writeBuffer(buffer, at, NOISE, 0, Math.min(NOISE.length, (size - at) / 4));
    this.buffers.set(key, buffer);
    return buffer;
  }
}

const pick = <T>(items: readonly T[]): T => items[Math.floor(Math.random() * items.length)];

/** The first sample has no choice: it is what the rule picks. */
export async function search({ problem, seconds }: { problem: string; seconds: number }): Promise<Sample[]> {
  const [kind, ...words] = problem.split(" ");
  const sizes = words.map(Number);
  const gpu = await openGpu();
  const stopwatch = new Stopwatch(gpu, methodOf(kind, sizes));
  const isAttention = kind === "attention";
  const space: Record<string, number[]> = isAttention ? ATTENTION : GEMM;
  const shape = kind === "conv" ? [sizes[0] * sizes[1] ** 2, sizes[3], sizes[2] * sizes[4] ** 2] : sizes;
  const isSensible = (choice: Choice) =>
    isAttention ? isSensibleAttention(choice as never, shape) : isSensibleGemm(choice as never, shape, gpu.profile);

  const samples: Sample[] = [{ us: await stopwatch.time(gpu.profile) }];
  const seen = new Set<string>();
  const start = performance.now();
  const progress = () => (performance.now() - start) / 1000 / seconds;
  for (let misses = 0; progress() < 1 && misses < 1e5; misses++) {
    const leaders = samples.filter((each) => each.choice && !each.error).sort((a, b) => a.us - b.us);
    const parent = progress() > 0.35 && misses < 1000 ? pick(leaders.slice(0, 5))?.choice : undefined;
    const near = (name: string, values: number[]) =>
      parent ? (values[values.indexOf(parent[name]) + pick([-1, 0, 0, 0, 0, 0, 1])] ?? parent[name]) : pick(values);
    const choice = Object.fromEntries(Object.entries(space).map(([name, values]) => [name, near(name, values)]));
    if (!isSensible(choice) || seen.has(JSON.stringify(choice))) continue;
    seen.add(JSON.stringify(choice));
    misses = 0;
    const timing = stopwatch.time({ ...gpu.profile, [isAttention ? "attention" : "gemm"]: choice });
    samples.push({
      choice,
      ...(await timing.then(
        (us) => ({ us }),
        (error) => ({ us: 0, error: error.message }),
      )),
    });
  }
  return samples;
}
