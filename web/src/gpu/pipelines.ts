// Compiles each distinct shader once, in the background.
import { BINDING, type Kernel } from "../codegen/shader.js";
import { WebPteError } from "../errors.js";

export const uniformBytes = ({ uniforms }: Kernel): number => 16 * Math.ceil(uniforms.length / 4);

export interface Pipeline {
  compute: GPUComputePipeline;
  layout: GPUBindGroupLayout;
}

/** Loaded models keep their own pipelines, so this bounds only what is kept for later ones. */
const MOST_KEPT = 512;

export class Pipelines {
  private readonly byCode = new Map<string, Promise<Pipeline>>();

  constructor(private readonly device: GPUDevice) {}

  get(kernel: Kernel): Promise<Pipeline> {
    const pipeline = this.byCode.get(kernel.code) ?? this.compile(kernel);
    this.byCode.delete(kernel.code);
    this.byCode.set(kernel.code, pipeline);
    return pipeline;
  }

  /** A plan's pipelines, after which the oldest are forgotten. */
  claim(kernels: readonly Kernel[]): Promise<Pipeline[]> {
    const pipelines = Promise.all(kernels.map((kernel) => this.get(kernel)));
    for (const code of [...this.byCode.keys()].slice(0, -MOST_KEPT)) this.byCode.delete(code);
    return pipelines;
  }

  private async compile(kernel: Kernel): Promise<Pipeline> {
    const { device } = this;
    const entry = (binding: number, type: GPUBufferBindingType, minBindingSize = 16) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: { type, minBindingSize },
    });
    // The pipeline's own rejection reports a bad shader, so it needn't be reported as uncaptured too.
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code: kernel.code });
    const refusal = device.popErrorScope().catch(() => null);
    const layout = device.createBindGroupLayout({
      entries: [
        entry(BINDING.target, "storage"),
        ...(kernel.uniforms.length ? [entry(BINDING.uniforms, "uniform", uniformBytes(kernel))] : []),
        ...(kernel.checks ? [entry(BINDING.status, "storage")] : []),
        ...kernel.reads.map((_, i) => entry(BINDING.firstRead + i, "read-only-storage")),
      ],
    });
    try {
      const descriptor = { layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }), compute: { module } };
      return { layout, compute: await device.createComputePipelineAsync(descriptor) };
    } catch (cause) {
      this.byCode.delete(kernel.code);
      const reason = ((await refusal) ?? (cause as Error)).message;
      throw new WebPteError("gpu", `The shader of a ${kernel.name} kernel failed to compile. ${reason}`, { cause });
    }
  }
}
