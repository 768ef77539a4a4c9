// The buffers that a program's plans take turns with: inputs and activations.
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

/** Below this size `writeBuffer` is as quick. Above the largest, a second copy of the inputs isn't worth its memory. */
const SMALLEST_STAGED = 1 << 16;
const LARGEST_STAGED = 1 << 26;

/** Sends inputs through a buffer that stays mapped between runs, as `writeBuffer` touches new memory in two processes. */
export class Inbox {
  private buffer?: GPUBuffer;

  constructor(private readonly gpu: Gpu) {}

  /** Encodes the copies, and tells whether `reopen` must follow their submit. */
  send(encoder: GPUCommandEncoder, inputs: readonly { to: GPUBuffer; data: ArrayBufferView }[]): boolean {
    const padded = ({ byteLength }: ArrayBufferView) => 8 * Math.ceil(byteLength / 8);
    const size = inputs.reduce((sum, { data }) => sum + padded(data), 0);
    const worthwhile = size >= SMALLEST_STAGED && size <= LARGEST_STAGED;
    if (worthwhile && size > (this.buffer?.size ?? 0)) {
      this.dispose();
      const usage = GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC;
      this.buffer = this.gpu.device.createBuffer({ size, usage });
      this.reopen();
    }
    // It isn't mapped in a first run, or while an earlier one is on the GPU.
    if (!worthwhile || this.buffer?.mapState !== "mapped") {
      for (const { to, data } of inputs) upload(this.gpu, to, 0, data);
      return false;
    }
    const bytes = new Uint8Array(this.buffer.getMappedRange(0, size));
    let offset = 0;
    for (const { to, data } of inputs) {
      bytes.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), offset);
      encoder.copyBufferToBuffer(this.buffer, offset, to, 0, padded(data));
      offset += padded(data);
    }
    this.buffer.unmap();
    return true;
  }

  reopen(): void {
    // A buffer that fails to map is never used.
    this.buffer?.mapAsync(GPUMapMode.WRITE).catch(() => {});
  }

  dispose(): void {
    this.buffer?.destroy();
  }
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
