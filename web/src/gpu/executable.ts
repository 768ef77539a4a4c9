// A plan on the GPU. A run is a few writes, a replay of prebuilt bind groups, and one read-back.
import { WebPteError } from "../errors.js";
import * as I from "../lower/int.js";
import type { Scalar, Traced } from "../lower/op.js";
import { Tensor } from "../lower/tensor.js";
import { scalarIn } from "../lower/unknowns.js";
import { bytesFor } from "../plan/memory.js";
import type { Plan } from "../plan/plan.js";
import type { Arena } from "./buffers.js";
import type { Gpu } from "./device.js";
import type { Deliver, RunInput, RunOutput, RunTensor } from "./exchange.js";
import type { Inbox, Parcel } from "./inbox.js";
import { Sequence } from "./sequence.js";
import type { Copy, Staging } from "./staging.js";
import { afterFlush } from "./wait.js";
import type { Weights } from "./weights.js";

/** What the executables of one program share. */
export interface Resources {
  gpu: Gpu;
  arena: Arena;
  inbox: Inbox;
  staging: Staging;
  weights: Weights;
  status: GPUBuffer;
}

/** In dispatches. Each submit holds twice as many as the last, up to a bound, since drivers time each one. */
const FIRST_SUBMIT = 24;
const LONGEST_SUBMIT = 192;

export const wordsOf = (x: Tensor, bytes: ArrayBuffer) =>
  x.type === "f32" ? new Float32Array(bytes) : new Int32Array(bytes);

export class Executable {
  readonly sequence: Sequence;
  private readonly inputs: [position: number, tensor: Tensor][];
  private readonly pace = { ms: 0 };
  private unknowns?: readonly number[];
  private sizes: number[] = [];
  private generation = -1;
  /** The next run's commands, encoded while the last one was on the GPU. */
  private ahead?: GPUCommandBuffer[];
  /** The runs since the commands last changed, and how many it takes before they are encoded ahead. */
  private alike = 0;
  private patience = 0;

  constructor(
    private readonly resources: Resources,
    readonly plan: Plan,
  ) {
    this.sequence = new Sequence(resources.gpu, plan.perRun);
    this.inputs = [...plan.memory.slotOf.keys()].flatMap((x) =>
      x.source.kind === "input" ? [[x.source.position, x]] : [],
    );
  }

  /** The shaders compile while the weights upload. */
  async prepare(): Promise<void> {
    const { gpu, weights, staging, status } = this.resources;
    gpu.device.queue.writeBuffer(status, 0, new Uint32Array(1));
    const compiled = this.sequence.compile();
    compiled.catch(() => {});
    await weights.load(this.plan);
    await compiled;
    if (this.plan.atLoad.some((each) => each.checks))
      this.heed(
        (await gpu.checked(() => staging.read(gpu.device.createCommandEncoder(), [{ buffer: status, bytes: 4 }])))[0],
      );
  }

  bufferOf = (x: Tensor): GPUBuffer => {
    const slot = this.plan.memory.slotOf.get(x);
    return slot === undefined ? this.resources.weights.bufferOf(x, this.plan) : this.resources.arena.buffers[slot];
  };

  activationBytes(unknowns: readonly number[]): number[] {
    return this.plan.memory.slots.map((counts) =>
      bytesFor(Math.max(...counts.map((count) => I.valueIn(count, unknowns)))),
    );
  }

  /** Sizes the buffers and uniforms for a run. */
  resize(unknowns: readonly number[]): void {
    const { arena, status } = this.resources;
    const before = this.unknowns;
    if (!before || unknowns.some((value, i) => !Object.is(value, before[i]))) {
      this.sizes = this.activationBytes(unknowns);
      if (this.sequence.resize(unknowns)) this.forgetCommands();
      this.unknowns = unknowns;
    }
    arena.reserve(this.sizes);
    if (this.generation !== arena.generation) {
      for (const position of this.plan.perRun.keys()) this.sequence.bind(position, this.bufferOf, status);
      this.generation = arena.generation;
      this.forgetCommands();
    }
  }

  /** Commands that are never submitted live until they are collected, and Safari loses the device at a thousand. */
  private forgetCommands(): void {
    if (this.ahead) this.patience = 2 * this.patience + 1;
    [this.ahead, this.alike] = [undefined, 0];
  }

  /** Submits a run's inputs, followed by `commands`. */
  send(unknowns: readonly number[], inputs: readonly RunInput[], commands: GPUCommandBuffer[] = []): void {
    const { gpu, inbox } = this.resources;
    const [parcels, copies]: [Parcel[], GPUCommandBuffer[]] = [[], []];
    for (const [position, tensor] of this.inputs) {
      const [input, to] = [inputs[position], this.bufferOf(tensor)];
      if ("data" in input) parcels.push({ to, data: input.data as ArrayBufferView });
      else {
        const encoder = gpu.device.createCommandEncoder();
        encoder.copyBufferToBuffer(input.buffer, 0, to, 0, 4 * I.valueIn(tensor.numel, unknowns));
        copies.push(encoder.finish());
      }
    }
    inbox.send(parcels, [...copies, ...commands]);
  }

  /** All is submitted before this first awaits. */
  async run(unknowns: readonly number[], inputs: readonly RunInput[], deliver?: Deliver): Promise<RunOutput[]> {
    const { gpu, staging, status } = this.resources;
    this.resize(unknowns);
    const commands = this.ahead ?? this.encode();
    this.ahead = undefined;
    this.send(unknowns, inputs, commands.length > 1 ? commands.splice(0, 1) : []);
    const encoder = gpu.device.createCommandEncoder();
    const copies: Copy[] = [{ buffer: status, bytes: 4 }];
    const deliveries = this.plan.outputs.map((output, position) => {
      const copy = { buffer: this.bufferOf(output), bytes: 4 * I.valueIn(output.numel, unknowns) };
      const { buffer, read, encode } = deliver?.(position, copy.bytes) ?? { read: true };
      if (buffer) encoder.copyBufferToBuffer(copy.buffer, 0, buffer, 0, copy.bytes);
      encode?.(encoder);
      return { buffer, copy: read ? copies.push(copy) - 1 : undefined };
    });
    const last = commands.splice(-1);
    for (const each of commands) gpu.device.queue.submit([each]);
    const reading = staging.read(encoder, copies, last, this.pace);
    await afterFlush();
    if (this.alike++ >= this.patience && this.generation === this.resources.arena.generation)
      this.ahead ??= this.encode();
    const contents = await reading;
    this.heed(contents[0]);

    let position = 0;
    const result = (x: Traced): RunOutput => {
      if (Array.isArray(x)) return x.map(result);
      if (!(x instanceof Tensor)) return typeof x === "object" ? scalarIn(x as Scalar, unknowns) : (x ?? null);
      const { buffer, copy } = deliveries[position++];
      const tensor: RunTensor = { shape: x.shape.map((size) => I.valueIn(size, unknowns)), dtype: x.dtype, buffer };
      return copy === undefined ? tensor : { ...tensor, data: wordsOf(x, contents[copy]) };
    };
    return this.plan.results.map((x, i) => (this.plan.isFlag[i] ? !!result(x) : result(x)));
  }

  /** The GPU starts on the first few dispatches while the browser records the others. */
  private encode(): GPUCommandBuffer[] {
    const { gpu, status } = this.resources;
    const count = this.plan.perRun.length;
    const commands: GPUCommandBuffer[] = [];
    for (let start = 0, length = FIRST_SUBMIT; start === 0 || start < count; ) {
      const encoder = gpu.device.createCommandEncoder();
      if (start === 0) encoder.clearBuffer(status);
      this.sequence.encode(encoder, start, Math.min(start + length, count));
      commands.push(encoder.finish());
      [start, length] = [start + length, Math.min(2 * length, LONGEST_SUBMIT)];
    }
    return commands;
  }

  /** Rejects a run whose kernels found a problem. */
  heed(status: ArrayBuffer): void {
    const [code] = new Uint32Array(status);
    if (code) throw new WebPteError("bad-input", this.plan.problems[code - 1]);
  }
}
