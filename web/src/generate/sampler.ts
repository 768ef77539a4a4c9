// Chooses each token on the GPU, and leaves it there for the next step.
import code from "../../../wgsl/sample.wgsl";
import { WebPteError } from "../errors.js";

export interface Choice {
  temperature: number;
  topK: number;
  topP: number;
  seed: number;
  /** Which of a text's draws this is. */
  draw: number;
  /** From `Sampler.ban`. */
  banned: GPUBindGroup;
}

const WORD = 4;
const CHOICE_WORDS = 6;

export class Sampler {
  /** Takes the logits. */
  readonly logits: GPUBuffer;
  /** Holds the last token that was chosen. */
  readonly token: GPUBuffer;
  private readonly choice: GPUBuffer;
  private readonly buffers: GPUBuffer[] = [];
  private readonly idleReaders: GPUBuffer[] = [];

  private constructor(
    private readonly device: GPUDevice,
    private readonly pipeline: GPUComputePipeline,
    readonly count: number,
  ) {
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
    this.logits = this.buffer(4 * Math.ceil(count / 4), STORAGE | COPY_DST);
    this.token = this.buffer(1, STORAGE | COPY_SRC);
    this.choice = this.buffer(CHOICE_WORDS, UNIFORM | COPY_DST);
  }

  static async create(device: GPUDevice, count: number): Promise<Sampler> {
    const compute = { module: device.createShaderModule({ code }) };
    const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute }).catch((cause: Error) => {
      throw new WebPteError("gpu", `The sampling shader did not compile: ${cause.message}`, { cause });
    });
    return new Sampler(device, pipeline, count);
  }

  /** A set of tokens that are never chosen: those listed or, with `allOthers`, those that aren't. */
  ban(tokens: readonly number[], allOthers = false): GPUBindGroup {
    const bits = new Uint32Array(Math.ceil(this.count / 32));
    for (const token of tokens) bits[token >> 5] |= 1 << token;
    if (allOthers) bits.set(bits.map((word) => ~word));
    if (this.count % 32) bits[bits.length - 1] |= -1 << this.count;
    const banned = this.buffer(bits.length, GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST);
    this.device.queue.writeBuffer(banned, 0, bits);
    const bound = [this.choice, this.logits, banned, this.token];
    const entries = bound.map((buffer, binding) => ({ binding, resource: { buffer } }));
    return this.device.createBindGroup({ layout: this.pipeline.getBindGroupLayout(0), entries });
  }

  /** Adds the choice to commands that the caller submits before it next waits. */
  async choose(encoder: GPUCommandEncoder, { temperature, topK, topP, seed, draw, banned }: Choice): Promise<number> {
    const words = new Uint32Array(CHOICE_WORDS);
    words.set([this.count, seed ^ Math.imul(seed / 2 ** 32, 0x9e3779b9), draw, Math.min(topK, this.count)]);
    new Float32Array(words.buffer).set([topP, temperature], 4);
    this.device.queue.writeBuffer(this.choice, 0, words);
    const pass = encoder.beginComputePass();
    pass.setPipeline(this.pipeline);
    pass.setBindGroup(0, banned);
    pass.dispatchWorkgroups(1);
    pass.end();
    const reader = this.idleReaders.pop() ?? this.buffer(1, GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST);
    reader.label = "token";
    encoder.copyBufferToBuffer(this.token, 0, reader, 0, WORD);

    await undefined; // a buffer that is being mapped can't be submitted
    await reader.mapAsync(GPUMapMode.READ).catch((cause: Error) => {
      throw new WebPteError("gpu", `A token could not be read back: ${cause.message}`, { cause });
    });
    const [token] = new Int32Array(reader.getMappedRange());
    reader.unmap();
    this.idleReaders.push(reader);
    if (token < 0) throw new WebPteError("bad-input", "The model's logits are NaN or infinite, so no token follows.");
    return token;
  }

  dispose(): void {
    for (const buffer of this.buffers) buffer.destroy();
  }

  private buffer(words: number, usage: number): GPUBuffer {
    const buffer = this.device.createBuffer({ size: words * WORD, usage });
    this.buffers.push(buffer);
    return buffer;
  }
}
