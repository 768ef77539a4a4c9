// A list of kernels with their pipelines, uniforms and bind groups, ready to be encoded.
import { BINDING, type Kernel } from "../codegen/shader.js";
import { HostFloat } from "../lower/expr.js";
import * as I from "../lower/int.js";
import type { Tensor } from "../lower/tensor.js";
import type { Gpu } from "./device.js";
import { type Pipeline, uniformBytes } from "./pipelines.js";

const UNIFORM_ALIGNMENT = 256;
const MOST_GROUPS = 65535;
/** `group_index` in wgsl/common.wgsl has the same number. */
const FOLDED_WIDTH = 32768;

export class Sequence {
  private readonly offsets = new Map<Kernel["uniforms"], number>();
  private readonly values: DataView<ArrayBuffer>;
  private uniforms!: GPUBuffer;
  private readonly allocated: Promise<void>;
  private readonly bindGroups: GPUBindGroup[] = [];
  private pipelines: Pipeline[] = [];
  private groups: number[] = [];

  constructor(
    private readonly gpu: Gpu,
    readonly kernels: readonly Kernel[],
  ) {
    let size = 0;
    for (const kernel of kernels) {
      if (this.offsets.has(kernel.uniforms)) continue;
      this.offsets.set(kernel.uniforms, size);
      size += UNIFORM_ALIGNMENT * Math.ceil(uniformBytes(kernel) / UNIFORM_ALIGNMENT);
    }
    this.values = new DataView(new ArrayBuffer(size));
    this.allocated = gpu.checked(() => {
      this.uniforms = gpu.device.createBuffer({ size, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
    });
    this.allocated.catch(() => {});
  }

  /** Comes before any other use. */
  async compile(): Promise<void> {
    [this.pipelines] = await Promise.all([this.gpu.pipelines.claim(this.kernels), this.allocated]);
  }

  /** Sets the uniforms and the grids for a run, and tells whether a grid changed. */
  resize(unknowns: readonly number[]): boolean {
    for (const [uniforms, offset] of this.offsets)
      for (const [i, value] of uniforms.entries()) {
        if (value instanceof HostFloat) this.values.setFloat32(offset + 4 * i, unknowns[value.slot], true);
        else this.values.setInt32(offset + 4 * i, I.valueIn(value, unknowns), true);
      }
    if (this.values.byteLength) this.gpu.device.queue.writeBuffer(this.uniforms, 0, this.values.buffer);
    const before = this.groups;
    this.groups = this.kernels.map((kernel) => I.valueIn(kernel.groups, unknowns));
    return this.groups.some((count, i) => count !== before[i]);
  }

  bind(position: number, bufferOf: (tensor: Tensor) => GPUBuffer, status: GPUBuffer): void {
    const kernel = this.kernels[position];
    const entries: GPUBindGroupEntry[] = [
      { binding: BINDING.target, resource: { buffer: bufferOf(kernel.target) } },
      ...kernel.reads.map((read, i) => ({ binding: BINDING.firstRead + i, resource: { buffer: bufferOf(read) } })),
    ];
    const sizes = { buffer: this.uniforms, offset: this.offsets.get(kernel.uniforms), size: uniformBytes(kernel) };
    if (sizes.size) entries.push({ binding: BINDING.uniforms, resource: sizes });
    if (kernel.checks) entries.push({ binding: BINDING.status, resource: { buffer: status } });
    this.bindGroups[position] = this.gpu.device.createBindGroup({ layout: this.pipelines[position].layout, entries });
  }

  /** The kernels from `start` up to `end`, as one pass. */
  encode(encoder: GPUCommandEncoder, start: number, end: number, descriptor?: GPUComputePassDescriptor): void {
    const pass = encoder.beginComputePass(descriptor);
    for (let i = start; i < end; i++) {
      const count = this.groups[i];
      if (count <= 0) continue;
      pass.setPipeline(this.pipelines[i].compute);
      pass.setBindGroup(0, this.bindGroups[i]);
      if (count <= MOST_GROUPS) pass.dispatchWorkgroups(count);
      else pass.dispatchWorkgroups(FOLDED_WIDTH, Math.ceil(count / FOLDED_WIDTH));
    }
    pass.end();
  }

  dispose(): void {
    this.uniforms?.destroy();
  }
}
