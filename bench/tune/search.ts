// Times tilings of one problem. Browsers may compile side by side, but must take turns to time.
import type { Profile } from "../../web/src/codegen/profiles.js";
import { storageBuffer } from "../../web/src/gpu/buffers.js";
import { type Gpu, openGpu } from "../../web/src/gpu/device.js";
import { Sequence } from "../../web/src/gpu/sequence.js";
import { Staging } from "../../web/src/gpu/staging.js";
import type { Method, TensorValue } from "../../web/src/graph/graph.js";
import { hint } from "../../web/src/lower/int.js";
import type { Tensor } from "../../web/src/lower/tensor.js";
import { bytesFor } from "../../web/src/plan/memory.js";
import { compile } from "../../web/src/plan/plan.js";
import { copyFor } from "../page/copy.js";
import { choicesFor } from "./choices.js";
import { methodOf } from "./problems.js";

/** Each repeat has weights of its own, so that large ones come from memory as they do in a model. */
const REPEATS = 8;
const ROUNDS = 3;
const WARM_MS = 150;
const NOISE = Float32Array.from({ length: 1 << 18 }, (_, i) => Math.sin(i * i));
const COMPARED_BYTES = 1 << 16;

interface Entry {
  choice?: object;
  sequence: Sequence;
  result: GPUBuffer;
}

class Race {
  private readonly buffers = new Map<string, GPUBuffer>();
  private readonly repeats: number;

  constructor(
    private readonly gpu: Gpu,
    private readonly method: Method,
  ) {
    this.repeats = gpu.adapter.software ? 1 : REPEATS;
  }

  async enter(override: Partial<Profile>): Promise<Entry> {
    const { gpu, method } = this;
    const inputs = method.inputs.map((ref) => ({ shape: (method.values[ref] as TensorValue).shape }));
    const target = {
      profile: { ...gpu.profile, ...override },
      limits: gpu.limits,
      fusion: true,
      nameOf: () => "packed",
    };
    const plan = compile(method, { inputs, readBack: [], seed: 0 }, target);
    const sequence = new Sequence(gpu, Array(this.repeats).fill(plan.perRun).flat());
    await sequence.compile();
    const bufferOf = (repeat: number) => (x: Tensor) => {
      const role = plan.keyOf(x) ? `${x.dtype} ${repeat}` : `result ${plan.outputs.includes(x)}`;
      return this.buffer(x.source.kind === "input" ? `input ${x.source.position}` : role, bytesFor(hint(x.numel)));
    };
    for (const i of sequence.kernels.keys())
      sequence.bind(i, bufferOf(Math.floor(i / plan.perRun.length)), this.buffer("status", 16));
    sequence.resize([]);
    return { choice: override.gemm ?? override.attention, sequence, result: bufferOf(0)(plan.outputs[0]) };
  }

  /** Each entry's microseconds for one repeat, and the end of its result. */
  async run(entries: readonly Entry[]): Promise<{ us: number; values: Float32Array }[]> {
    const { device } = this.gpu;
    const querySet = device.createQuerySet({ type: "timestamp", count: 2 * entries.length });
    const stamps = device.createBuffer({
      size: 16 * entries.length,
      usage: GPUBufferUsage.QUERY_RESOLVE | GPUBufferUsage.COPY_SRC,
    });
    const encoder = device.createCommandEncoder();
    const copies = entries.map(({ sequence, result }, i) => {
      const bytes = Math.min(result.size, COMPARED_BYTES);
      const buffer = this.buffer(`copy ${i}`, bytes);
      encoder.clearBuffer(result);
      const timestampWrites = { querySet, beginningOfPassWriteIndex: 2 * i, endOfPassWriteIndex: 2 * i + 1 };
      sequence.encode(encoder, 0, sequence.kernels.length, { timestampWrites });
      encoder.copyBufferToBuffer(result, result.size - bytes, buffer, 0, bytes);
      return { buffer, bytes };
    });
    encoder.resolveQuerySet(querySet, 0, 2 * entries.length, stamps, 0);
    const [bytes, ...results] = await new Staging(this.gpu).read(encoder, [
      { buffer: stamps, bytes: stamps.size },
      ...copies,
    ]);
    const times = new BigInt64Array(bytes);
    return results.map((result, i) => ({
      us: Number(times[2 * i + 1] - times[2 * i]) / 1000 / this.repeats,
      values: new Float32Array(result),
    }));
  }

  dispose(): void {
    for (const buffer of this.buffers.values()) buffer.destroy();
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

/** Compiles, and gives the function that times. The first sample has no choice: it is what the runtime picks. */
export async function prepare({ problem, count }: { problem: string; count: number }) {
  const gpu = await openGpu();
  const race = new Race(gpu, methodOf(problem));
  const entries = await Promise.all([{}, ...choicesFor(problem, count)].map((each) => race.enter(each)));
  await gpu.device.queue.onSubmittedWorkDone();
  return async () => {
    const rounds = [];
    // A GPU lowers its clock under a load as light as a small problem's.
    if (!gpu.adapter.software) await copyFor({ ms: WARM_MS });
    while (rounds.length < ROUNDS) rounds.push(await race.run(entries));
    race.dispose();
    const [last, expected] = [rounds[rounds.length - 1], rounds[0][0].values];
    const scale = expected.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
    const times = rounds.map((round) => round.map((each) => each.us));
    return entries.map(({ choice }, i) => {
      const agrees = expected.every((x, at) => Math.abs(x - last[i].values[at]) <= 1e-4 * scale);
      return {
        choice,
        us: Math.min(...times.map((round) => round[i])),
        error: agrees ? undefined : "a different result",
      };
    });
  };
}
