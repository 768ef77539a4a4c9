// What lasts between runs: constants, in the form that kernels read them, and state. A program's plans share both.
import { release } from "../format/source.js";
import { BYTES_PER_ELEMENT, type Data, type DType } from "../graph/graph.js";
import { toWords } from "../lower/elements.js";
import * as I from "../lower/int.js";
import type { Tensor } from "../lower/tensor.js";
import { bytesFor } from "../plan/memory.js";
import type { Dispatch, Plan } from "../plan/plan.js";
import { storageBuffer, upload } from "./buffers.js";
import type { Gpu } from "./device.js";
import { Sequence } from "./sequence.js";

/** A file is read in pieces of this size, and about a batch of them is on its way to the GPU at a time. */
const PIECE_BYTES = 8 << 20;
const BATCH_BYTES = 64 << 20;

const sizeOf = (x: Tensor): number => bytesFor(I.hint(x.numel));
const tensorsOf = (dispatches: readonly Dispatch[]): Tensor[] =>
  dispatches.flatMap((each) => [each.target, ...each.reads]);

export class Weights {
  private readonly constants = new Map<string, GPUBuffer>();
  private readonly states = new Map<string, { buffer: GPUBuffer; tensor: Tensor }>();
  /** Sent since the browser last caught up. */
  private inFlight = 0;
  private readonly verdicts: Promise<unknown>[] = [];

  constructor(
    private readonly gpu: Gpu,
    private readonly status: GPUBuffer,
  ) {}

  get bytes(): { weights: number; state: number } {
    const total = (buffers: GPUBuffer[]) => buffers.reduce((sum, buffer) => sum + buffer.size, 0);
    return {
      weights: total([...this.constants.values()]),
      state: total([...this.states.values()].map((each) => each.buffer)),
    };
  }

  bufferOf(x: Tensor, plan: Plan): GPUBuffer {
    return (
      x.source.kind === "state" ? this.states.get(x.source.name)?.buffer : this.constants.get(plan.keyOf(x) ?? "")
    ) as GPUBuffer;
  }

  /** Uploads and computes what `plan` reads and no earlier plan has left. */
  async load(plan: Plan): Promise<void> {
    const used = new Set(tensorsOf(plan.perRun));
    const isMissing = (x: Tensor) => !this.constants.has(plan.keyOf(x) ?? "");
    const wanted = new Set([...used].filter((x) => plan.keyOf(x)));
    const isNeeded = ({ target, reads, final }: Dispatch): boolean => {
      const needed = wanted.has(target) && (!final || isMissing(target));
      if (needed) for (const read of reads) wanted.add(read);
      return needed;
    };
    const sequence = new Sequence(this.gpu, plan.atLoad.toReversed().filter(isNeeded).reverse());
    const made = new Map<Tensor, GPUBuffer>();
    try {
      const direct = [...used].filter((x) => x.source.kind === "constant" && isMissing(x));
      await this.create(direct, made);
      await this.compute(sequence, plan, used, made);
      for (const x of used)
        if (x.source.kind === "state" && !this.states.has(x.source.name)) await this.addState(x, x.source.name, made);
      for (const [x, buffer] of made) {
        if (!used.has(x) || !isMissing(x)) continue;
        this.constants.set(plan.keyOf(x) as string, buffer);
        made.delete(x);
      }
    } finally {
      for (const buffer of made.values()) buffer.destroy();
      sequence.dispose();
      this.verdicts.length = 0;
    }
  }

  /** Frees the constants that none of these plans reads. */
  keepOnly(plans: readonly Plan[]): void {
    const kept = new Set(plans.flatMap((plan) => tensorsOf(plan.perRun).map(plan.keyOf)));
    for (const [key, buffer] of this.constants) if (!kept.has(key) && this.constants.delete(key)) buffer.destroy();
  }

  async reset(): Promise<void> {
    const { device } = this.gpu;
    const encoder = device.createCommandEncoder();
    for (const { buffer } of this.states.values()) encoder.clearBuffer(buffer);
    device.queue.submit([encoder.finish()]);
    for (const { buffer, tensor } of this.states.values()) await this.fill([[tensor, buffer]]);
    await this.settle();
  }

  dispose(): void {
    this.keepOnly([]);
    for (const { buffer } of this.states.values()) buffer.destroy();
    this.states.clear();
  }

  private async addState(tensor: Tensor, name: string, made: Map<Tensor, GPUBuffer>): Promise<void> {
    await this.create([tensor], made);
    await this.settle();
    this.states.set(name, { tensor, buffer: made.get(tensor) as GPUBuffer });
    made.delete(tensor);
  }

  /** Runs the kernels in batches, so that the file's form of a weight leaves the GPU soon after it is repacked. */
  private async compute(
    sequence: Sequence,
    plan: Plan,
    used: ReadonlySet<Tensor>,
    made: Map<Tensor, GPUBuffer>,
  ): Promise<void> {
    const { kernels } = sequence;
    const lastUse = new Map(kernels.flatMap(({ target, reads }, i) => [target, ...reads].map((x) => [x, i] as const)));
    const bufferOf = (x: Tensor) => made.get(x) ?? this.bufferOf(x, plan);
    for (let start = 0, end = 0; start < kernels.length; start = end) {
      const fresh = new Set<Tensor>();
      for (let bytes = 0; end < kernels.length && bytes < BATCH_BYTES; end++)
        for (const x of [kernels[end].target, ...kernels[end].reads].filter(
          (each) => !bufferOf(each) && !fresh.has(each),
        )) {
          fresh.add(x);
          if (x.source.kind === "constant") bytes += sizeOf(x);
        }
      await this.create([...fresh], made);
      if (start === 0) {
        await sequence.compile();
        sequence.resize([]);
      }
      this.track(() => {
        const encoder = this.gpu.device.createCommandEncoder();
        for (let i = start; i < end; i++) sequence.bind(i, bufferOf, this.status);
        sequence.encode(encoder, start, end);
        this.gpu.device.queue.submit([encoder.finish()]);
      });
      for (const [x, buffer] of made)
        if (!used.has(x) && (lastUse.get(x) ?? 0) < end && made.delete(x)) buffer.destroy();
    }
    await this.settle();
  }

  /** Errors are collected as the work goes on, since waiting for each verdict would leave the GPU idle. */
  private track(work: () => void): void {
    const verdict = this.gpu.checked(work);
    verdict.catch(() => {});
    this.verdicts.push(verdict);
  }

  private async settle(): Promise<void> {
    this.inFlight = 0;
    // Firefox keeps its copy of each upload until the next submit.
    this.gpu.device.queue.submit([]);
    await Promise.all(this.verdicts.splice(0));
  }

  private async create(tensors: readonly Tensor[], made: Map<Tensor, GPUBuffer>): Promise<void> {
    this.track(() => {
      for (const x of tensors) made.set(x, storageBuffer(this.gpu, sizeOf(x)));
    });
    if (!tensors.every((x) => made.has(x))) await this.settle();
    await this.fill(tensors.map((x) => [x, made.get(x) as GPUBuffer]));
  }

  private async fill(targets: readonly [Tensor, GPUBuffer][]): Promise<void> {
    const send = async (data: Data, dtype: DType, buffer: GPUBuffer, offset: number): Promise<void> => {
      const bytes = await data.read(offset, Math.min(PIECE_BYTES, data.byteLength - offset));
      const words = BYTES_PER_ELEMENT[dtype] === 4 ? bytes : toWords(bytes, dtype);
      this.track(() => upload(this.gpu, buffer, (offset * 4) / BYTES_PER_ELEMENT[dtype], words));
      release(bytes);
    };
    const sending: Promise<void>[] = [];
    for (const [{ source, dtype }, buffer] of targets) {
      const data = "data" in source ? source.data : undefined;
      for (let offset = 0; data && offset < data.byteLength; offset += PIECE_BYTES) {
        sending.push(send(data, dtype, buffer, offset));
        this.inFlight += Math.min(PIECE_BYTES, data.byteLength - offset);
        if (this.inFlight < BATCH_BYTES) continue;
        await Promise.all(sending.splice(0));
        await this.settle();
      }
    }
    await Promise.all(sending);
  }
}
