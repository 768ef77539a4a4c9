// Runs a model's methods: a source into the encoder, and tokens into the cache, with the choice of the next.
import { WebPteError } from "../errors.js";
import type { Delivery, RunInput } from "../gpu/exchange.js";
import type { Method, TensorValue } from "../graph/graph.js";
import type { Model } from "../index.js";
import { type Choice, Sampler } from "./sampler.js";

/** The length of prompt that kernels are tuned for. */
const USUAL_LENGTH = 128;

const row = (data: Int32Array | Float32Array): RunInput => ({ shape: [1, data.length], data });
const number = (value: number): RunInput => ({ shape: [1], data: Int32Array.of(value) });
const inputOf = (method: Method, position: number) => method.values[method.inputs[position]] as TensorValue;

function checkStep(model: Model, method: Method | undefined, inputs: number): asserts method is Method {
  const ranks = method?.inputs.map((_, position) => inputOf(method, position).shape?.length);
  const logits = method && model.method(method.name).signature.outputs[0];
  if (`${ranks}` === `${[2, 1, 1].slice(0, inputs)}` && logits?.kind === "tensor") return;
  const cure = "ExecuTorch's LLM exporter writes one when it is told to use a key-value cache.";
  throw new WebPteError("unsupported", `The file has no method forward(tokens, position) that gives logits. ${cure}`);
}

/** A file may give logits for every token. Only the last token's are then computed. */
function withLastLogits(method: Method, shape: readonly number[]): Method {
  if (shape.length < 3) return { ...method, outputs: method.outputs.slice(0, 1) };
  const ref = method.values.length;
  return {
    ...method,
    values: [...method.values, { kind: "tensor", dtype: "float32", shape: [1, shape[2]] }],
    instructions: [
      ...method.instructions,
      { kind: "call", op: "select", args: [method.outputs[0], 1, -1], outputs: [ref] },
    ],
    outputs: [{ ref }],
  };
}

export class Steps {
  /** The most tokens that one step takes. */
  readonly chunk: number;
  /** The most tokens or samples that the encoder takes. */
  readonly longestSource: number;
  private sourceLength: number;

  private constructor(
    private readonly model: Model,
    private readonly step: Method,
    private readonly encoder: Method | undefined,
    readonly sampler: Sampler,
  ) {
    const tokens = inputOf(step, 0);
    this.chunk = tokens.dynamic ? tokens.shape[1] : 1;
    this.longestSource = encoder ? inputOf(encoder, 0).shape[1] : 0;
    this.sourceLength = Math.min(this.longestSource, USUAL_LENGTH);
  }

  static async create(model: Model, hasEncoder: boolean): Promise<Steps> {
    const named = (name: string) => model.internals.program.methods.find((method) => method.name === name);
    const [step, encoder] = [named("forward"), hasEncoder ? named(model.method("encode").signature.name) : undefined];
    checkStep(model, step, encoder && inputOf(encoder, 0).dynamic ? 3 : 2);
    const { shape } = model.method(step.name).signature.outputs[0] as { shape: number[] };
    const sampler = await Sampler.create(model.device, shape[shape.length - 1]);
    const steps = new Steps(model, withLastLogits(step, shape), encoder, sampler);
    await steps.prepare().catch((error) => {
      sampler.dispose();
      throw error;
    });
    return steps;
  }

  /** A call reads only what steps that succeeded have written, so an earlier call's failure is no matter. */
  begin(): void {
    this.model.internals.engine.state.clear();
  }

  /** Goes back to `position`, or else to the start, and says which. A ring buffer or a recurrent state can't go back. */
  rewind(position: number, context: number): number {
    const states = this.step.values.filter((value) => value.kind === "tensor" && value.state) as TensorValue[];
    if (this.encoder || states.every(({ shape }) => shape.length === 4 && shape.includes(context))) return position;
    handled(this.model.internals.engine.reset());
    return 0;
  }

  async encode(source: Int32Array | Float32Array): Promise<void> {
    this.sourceLength = source.length;
    await this.model.internals.engine.run(this.encoder as Method, [row(source)], () => ({ read: false }));
  }

  /** Puts tokens into the cache. */
  async fill(tokens: readonly number[], position: number): Promise<void> {
    await this.run(tokens, position, { read: false });
  }

  /** The same, and chooses the next. Without tokens, it takes the last choice, which may not have been made yet. */
  async next(tokens: readonly number[] | undefined, position: number, choice: Choice): Promise<number> {
    let chosen: Promise<number> | undefined;
    const encode = (encoder: GPUCommandEncoder) => {
      chosen = handled(this.sampler.choose(encoder, choice));
    };
    await this.run(tokens, position, { buffer: this.sampler.logits, read: false, encode });
    return chosen as Promise<number>;
  }

  private run(tokens: readonly number[] | undefined, position: number, delivery: Delivery): Promise<unknown> {
    return this.model.internals.engine.run(this.step, this.inputs(tokens, position), () => delivery);
  }

  private inputs(tokens: readonly number[] | undefined, position: number): RunInput[] {
    const fed = tokens ? row(Int32Array.from(tokens)) : { shape: [1, 1], buffer: this.sampler.token };
    return [fed, number(position), number(this.sourceLength)].slice(0, this.step.inputs.length);
  }

  private async prepare(): Promise<void> {
    const { engine } = this.model.internals;
    const prompt = new Array(Math.max(Math.min(this.chunk - 1, USUAL_LENGTH), 1)).fill(0);
    const takesTokens = this.encoder && inputOf(this.encoder, 0).dynamic;
    await Promise.all([
      engine.prepare(this.step, this.inputs(prompt, 0)),
      engine.prepare(this.step, this.inputs(undefined, prompt.length)),
      takesTokens && engine.prepare(this.encoder as Method, [row(new Int32Array(this.sourceLength))]),
    ]);
  }
}

/** For work that is started ahead of need: its failure is reported if it is awaited, and else means nothing. */
export function handled<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {});
  return work;
}
