// Sends inputs through buffers that stay mapped between runs, as `writeBuffer` touches new memory in two processes.
import { upload } from "./buffers.js";
import { inChunks } from "./chunks.js";
import type { Gpu } from "./device.js";

export interface Parcel {
  to: GPUBuffer;
  data: ArrayBufferView;
}

/** Below this size `writeBuffer` is as quick. Above the largest, a second copy of the inputs isn't worth its memory. */
const SMALLEST_STAGED = 1 << 16;
const LARGEST_STAGED = 1 << 26;
/** On an H100, chunks save 1.7 ms of a 19 MB upload, and nothing of one of 3 MB. */
const SMALLEST_CHUNK = 4 << 20;

export class Inbox {
  private readonly buffers: GPUBuffer[] = [];

  constructor(private readonly gpu: Gpu) {}

  /** Submits the parcels, followed by `commands`. */
  send(parcels: readonly Parcel[], commands: GPUCommandBuffer[]): void {
    const { device } = this.gpu;
    const lengths = parcels.map(({ data }) => 4 * Math.ceil(data.byteLength / 4));
    const total = lengths.reduce((sum, length) => sum + length, 0);
    const chunks = total >= SMALLEST_STAGED && total <= LARGEST_STAGED ? inChunks(lengths, SMALLEST_CHUNK) : [];
    const buffers = chunks.map(({ size }, i) => this.take(i, size));
    // They aren't mapped in a first run, or while an earlier one is on the GPU.
    if (chunks.length === 0 || buffers.some(({ mapState }) => mapState !== "mapped")) {
      for (const { to, data } of parcels) upload(this.gpu, to, 0, data);
      device.queue.submit(commands);
      return;
    }
    for (const [i, { size, stretches }] of chunks.entries()) {
      const [contents, encoder] = [new Uint8Array(buffers[i].getMappedRange(0, size)), device.createCommandEncoder()];
      for (const { index, start, bytes, offset } of stretches) {
        const { to, data } = parcels[index];
        contents.set(
          new Uint8Array(data.buffer, data.byteOffset, data.byteLength).subarray(start, start + bytes),
          offset,
        );
        encoder.copyBufferToBuffer(buffers[i], offset, to, start, bytes);
      }
      buffers[i].unmap();
      device.queue.submit([encoder.finish(), ...(i === chunks.length - 1 ? commands : [])]);
    }
    buffers.forEach(open);
  }

  dispose(): void {
    for (const buffer of this.buffers) buffer.destroy();
  }

  private take(i: number, size: number): GPUBuffer {
    if (this.buffers[i]?.size >= size) return this.buffers[i];
    this.buffers[i]?.destroy();
    this.buffers[i] = this.gpu.device.createBuffer({ size, usage: GPUBufferUsage.MAP_WRITE | GPUBufferUsage.COPY_SRC });
    open(this.buffers[i]);
    return this.buffers[i];
  }
}

/** A buffer that fails to map is never used. */
const open = (buffer: GPUBuffer): void => void buffer.mapAsync(GPUMapMode.WRITE).catch(() => {});
