import { WebPteError } from "../errors.js";
import type { Gpu } from "../gpu/device.js";
import type { Engine } from "../gpu/engine.js";
import type { Program } from "../graph/graph.js";
import type { AdapterInfo, GpuTensor, Inputs, Output, Signature } from "../types.js";
import { ModelMethod } from "./method.js";

/** @internal */
export interface Internals {
  engine: Engine;
  program: Program;
  gpu: Gpu;
}

export class Model {
  readonly methods: Signature[];
  readonly adapter: AdapterInfo;
  /** The device that the model's GPU inputs and outputs belong to. */
  readonly device: GPUDevice;
  #internals?: Internals;
  readonly #byName = new Map<string, ModelMethod>();

  /** @internal */
  constructor(internals: Internals) {
    this.#internals = internals;
    const { program, gpu } = internals;
    for (const method of program.methods) this.#byName.set(method.name, new ModelMethod(method, this));
    this.methods = [...this.#byName.values()].map((method) => method.signature);
    this.adapter = gpu.adapter;
    this.device = gpu.device;
  }

  /** @internal */
  get internals(): Internals {
    if (!this.#internals) throw new WebPteError("disposed", "The model was disposed. Load it again.");
    return this.#internals;
  }

  /** @internal */
  async prepare(): Promise<void> {
    const methods = [...this.#byName.values()];
    await Promise.all([this.internals.engine.allocated, ...methods.map((method) => method.prepare())]);
  }

  /** By default "forward", or the file's only method. */
  method(name = this.methods.length === 1 ? this.methods[0].name : "forward"): ModelMethod {
    const method = this.#byName.get(name);
    if (method) return method;
    const names = [...this.#byName.keys()].join(", ");
    throw new WebPteError("bad-input", `The model has no method ${JSON.stringify(name)}. It has: ${names}.`);
  }

  /** Runs the default method. */
  async run(...inputs: Inputs): Promise<Output[]> {
    return await this.method().run(...inputs);
  }

  /** Runs the default method, and leaves its tensors on the GPU. */
  async runOnGpu(...inputs: Inputs): Promise<Output<GpuTensor>[]> {
    return await this.method().runOnGpu(...inputs);
  }

  /** Gives mutable buffers their first values again, after the runs called so far. */
  async reset(): Promise<void> {
    await this.internals.engine.reset();
  }

  /** Frees the model's GPU memory and its file. */
  dispose(): void {
    this.#internals?.engine.dispose();
    this.#internals = undefined;
    for (const method of this.#byName.values()) method.release();
  }
}
