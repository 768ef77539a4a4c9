// GPU work on a run's inputs, which is queued while the caller is still in the call.
import packSource from "../../../wgsl/pack_bytes.wgsl";
import { WebPteError } from "../errors.js";

const THREADS = 64;
const MAX_GROUPS = 65535;

const pipelines = new WeakMap<GPUDevice, Map<string, GPUComputePipeline>>();

function pipelineFor(device: GPUDevice, code: string): GPUComputePipeline {
  const known = pipelines.get(device) ?? new Map<string, GPUComputePipeline>();
  const pipeline =
    known.get(code) ??
    device.createComputePipeline({ layout: "auto", compute: { module: device.createShaderModule({ code }) } });
  pipelines.set(device, known.set(code, pipeline));
  return pipeline;
}

/** Resources that last for one run, and the errors in making them. */
export class Scratch {
  private readonly owned: (GPUBuffer | GPUTexture)[] = [];
  private readonly errors: Promise<GPUError | null>[] = [];

  constructor(readonly device: GPUDevice) {}

  watched<T>(work: () => T): T {
    this.device.pushErrorScope("validation");
    this.device.pushErrorScope("out-of-memory");
    try {
      return work();
    } finally {
      // A lost device is the engine's to report.
      for (let scope = 0; scope < 2; scope++) this.errors.push(this.device.popErrorScope().catch(() => null));
    }
  }

  own<T extends GPUBuffer | GPUTexture>(create: () => T): T {
    const resource = this.watched(create);
    this.owned.push(resource);
    return resource;
  }

  buffer(bytes: number): GPUBuffer {
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    return this.own(() => this.device.createBuffer({ size: Math.max(4, Math.ceil(bytes / 4) * 4), usage }));
  }

  copy(source: GPUBuffer, bytes: number): GPUBuffer {
    const copy = this.buffer(bytes);
    this.submit((encoder) => encoder.copyBufferToBuffer(source, 0, copy, 0, bytes));
    return copy;
  }

  /** One byte for each 32-bit word. */
  toBytes(words: GPUBuffer, count: number): GPUBuffer {
    const bytes = this.buffer(count);
    this.dispatch(packSource, [{ buffer: words }, { buffer: bytes }], bytes.size / 4);
    return bytes;
  }

  /** The kernel steps over its items by the number of threads, so that any count fits in one dimension. */
  dispatch(code: string, resources: GPUBindingResource[], items: number): void {
    this.submit((encoder) => {
      const pipeline = pipelineFor(this.device, code);
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      const pass = encoder.beginComputePass();
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, this.device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
      pass.dispatchWorkgroups(Math.min(MAX_GROUPS, Math.ceil(items / THREADS)));
      pass.end();
    });
  }

  async check(): Promise<void> {
    const error = (await Promise.all(this.errors)).find(Boolean);
    if (error instanceof GPUOutOfMemoryError)
      throw new WebPteError("gpu", `The GPU is out of memory. ${error.message}`);
    if (error) throw new WebPteError("gpu", `The GPU refused an input or an output: ${error.message}`);
  }

  destroy(): void {
    for (const resource of this.owned) resource.destroy();
  }

  private submit(encode: (encoder: GPUCommandEncoder) => void): void {
    this.watched(() => {
      const encoder = this.device.createCommandEncoder();
      encode(encoder);
      this.device.queue.submit([encoder.finish()]);
    });
  }
}
