import { WebPteError } from "../errors.js";
import type { Engine } from "../gpu/engine.js";
import type { RunInput } from "../gpu/exchange.js";
import type { Method } from "../graph/graph.js";
import type { GpuTensor, Inputs, Output, PlanInfo, ProfiledDispatch, Signature, TracedDispatch } from "../types.js";
import { checkInputs, placeholders } from "./inputs.js";
import type { Model } from "./model.js";
import { gpuTensor, hostTensor, mapTensors } from "./outputs.js";
import { Scratch } from "./scratch.js";
import { describeMethod } from "./signature.js";

/** One of a model's methods. Calls reach the GPU in the order in which they are made, and may overlap. */
export class ModelMethod {
  readonly signature: Signature;
  #graph?: Method;
  readonly #model: Model;

  /** @internal */
  constructor(graph: Method, model: Model) {
    this.#graph = graph;
    this.#model = model;
    this.signature = describeMethod(graph);
  }

  async run(...inputs: Inputs): Promise<Output[]> {
    const outputs = await this.#call(inputs, (engine, graph, checked) => engine.run(graph, checked));
    return mapTensors(outputs, hostTensor);
  }

  /** Each tensor comes in a new buffer, which is the caller's to destroy. */
  async runOnGpu(...inputs: Inputs): Promise<Output<GpuTensor>[]> {
    const results = new Scratch(this.#model.device);
    try {
      const outputs = await this.#call(inputs, (engine, graph, checked) =>
        engine.run(graph, checked, (_, bytes) => ({ buffer: results.buffer(bytes), read: false })),
      );
      await results.check();
      return mapTensors(outputs, (tensor) => gpuTensor(tensor, results));
    } catch (error) {
      results.destroy();
      await results.check(); // a buffer that couldn't be made is the first cause
      throw error;
    }
  }

  /** What the method compiles to for these input shapes, by default the file's. */
  async describe(shapes?: readonly (readonly number[])[]): Promise<PlanInfo> {
    const [engine, graph] = this.#open();
    return await engine.describe(graph, placeholders(this.signature, graph, shapes));
  }

  /** Runs once, and times each dispatch. */
  profile(...inputs: Inputs): Promise<ProfiledDispatch[]> {
    return this.#call(inputs, (engine, graph, checked) => engine.profile(graph, checked));
  }

  /** Runs once, and reads back each dispatch's result. */
  async trace(...inputs: Inputs): Promise<TracedDispatch[]> {
    const dispatches = await this.#call(inputs, (engine, graph, checked) => engine.trace(graph, checked));
    return dispatches.map((dispatch) => ({ ...dispatch, tensor: hostTensor(dispatch.tensor) }));
  }

  /** The op of each instruction that `trace` counts, or "move" or "jump". */
  instructions(): string[] {
    return this.#open()[1].instructions.map((step) => (step.kind === "call" ? step.op : step.kind));
  }

  /** @internal */
  async prepare(): Promise<void> {
    if (this.signature.inputs.some((spec) => (spec.kind === "tensor" ? spec.dynamic : spec.kind === "scalar"))) return;
    const [engine, graph] = this.#open();
    try {
      await engine.prepare(graph, placeholders(this.signature, graph));
    } catch (error) {
      // A model may refuse zeros, and still take real inputs.
      if (!(error instanceof WebPteError && error.code === "bad-input")) throw error;
    }
  }

  /** @internal The graph holds on to the file. */
  release(): void {
    this.#graph = undefined;
  }

  #open(): [Engine, Method] {
    return [this.#model.internals.engine, this.#graph as Method];
  }

  async #call<T>(inputs: Inputs, use: (engine: Engine, graph: Method, checked: RunInput[]) => Promise<T>): Promise<T> {
    const [engine, graph] = this.#open();
    const scratch = new Scratch(this.#model.device);
    try {
      return await use(engine, graph, checkInputs(this.signature, graph, inputs, scratch));
    } finally {
      scratch.destroy();
      await scratch.check();
    }
  }
}
