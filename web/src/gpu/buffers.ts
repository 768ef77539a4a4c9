// Storage buffers, and the activations that a program's plans take turns with.
import { WebPteError } from "../errors.js";
import type { Gpu } from "./device.js";

export function storageBuffer({ device, limits }: Gpu, size: number): GPUBuffer {
  if (size > limits.largestBinding)
    throw new WebPteError(
      "limit",
      `A tensor of ${size} bytes is larger than this GPU can bind (${limits.largestBinding}). Use a smaller batch or input.`,
    );
  return device.createBuffer({
    size,
    usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST,
  });
}

/** `writeBuffer` takes whole words only. */
export function upload({ device }: Gpu, buffer: GPUBuffer, offset: number, data: ArrayBufferView): void {
  const whole = data.byteLength & ~3;
  const bytes = data.buffer as ArrayBuffer;
  device.queue.writeBuffer(buffer, offset, bytes, data.byteOffset, whole);
  if (whole === data.byteLength) return;
  const last = new Uint8Array(4);
  last.set(new Uint8Array(bytes, data.byteOffset + whole, data.byteLength - whole));
  device.queue.writeBuffer(buffer, offset + whole, last);
}

/** Runs reach the GPU one after another, so all plans can use the same activations. */
export class Arena {
  readonly buffers: GPUBuffer[] = [];
  /** Changes whenever a buffer is replaced. */
  generation = 0;

  constructor(private readonly gpu: Gpu) {}

  reserve(sizes: readonly number[]): void {
    for (const [slot, size] of sizes.entries()) {
      const old = this.buffers[slot];
      if (old && old.size >= size) continue;
      // A sequence that grows step by step shouldn't reallocate at each.
      const roomy = Math.min(16 * Math.ceil(((old?.size ?? 0) * 1.25) / 16), this.gpu.limits.largestBinding);
      this.buffers[slot] = storageBuffer(this.gpu, Math.max(size, roomy));
      old?.destroy();
      this.generation++;
    }
  }

  clear(): void {
    for (const buffer of this.buffers.splice(0)) buffer.destroy();
    this.generation++;
  }
}
