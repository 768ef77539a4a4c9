// Reads buffers back, through mappable ones that are kept for the next time.
import { inChunks, USUAL_CHUNKS } from "./chunks.js";
import type { Gpu } from "./device.js";
import { afterFlush, type Pace, untilMapped } from "./wait.js";

export interface Copy {
  buffer: GPUBuffer;
  bytes: number;
}

/** On an H100, chunks save 1 ms of a 12 MB read-back, and those of 0.7 MB don't repay their second round trip. */
const SMALLEST_CHUNK = 2 << 20;
const MOST_IDLE = USUAL_CHUNKS + 4;
/** A mappable buffer takes about a millisecond to make, so an output may grow this much without a new one. */
const STAGING_ROOM = 1 << 20;
const PAGE_BYTES = 4096;

/** First touches of new memory cost more than a copy into it does, so they are made while the GPU works. */
function touched(bytes: number): Uint8Array<ArrayBuffer> {
  const array = new Uint8Array(bytes);
  for (let at = 0; at < bytes; at += PAGE_BYTES) array[at] = 1;
  return array;
}

export class Staging {
  private readonly idle: GPUBuffer[] = [];
  private disposed = false;

  constructor(private readonly gpu: Gpu) {}

  /** Ends `encoder` with the copies, submits it after `before`, and gives the copies' contents. */
  async read(
    encoder: GPUCommandEncoder,
    copies: readonly Copy[],
    before: GPUCommandBuffer[] = [],
    pace?: Pace,
  ): Promise<ArrayBuffer[]> {
    const { device, limits } = this.gpu;
    const lengths = copies.map(({ bytes }) => bytes);
    const chunks = inChunks(lengths, SMALLEST_CHUNK, limits.largestBinding).map((chunk) => ({
      ...chunk,
      buffer: this.take(chunk.size),
    }));
    for (const { buffer, stretches } of chunks)
      for (const { index, start, bytes, offset } of stretches)
        encoder.copyBufferToBuffer(copies[index].buffer, start, buffer, offset, bytes);
    device.queue.submit([...before, encoder.finish()]);
    const map = ({ buffer, size }: (typeof chunks)[0], expected?: Pace) => {
      const mapped = untilMapped(device, buffer.mapAsync(GPUMapMode.READ, 0, size), expected);
      mapped.catch(() => {});
      return mapped;
    };
    try {
      const mapped = [map(chunks[0], pace)];
      await afterFlush();
      const results = lengths.map(touched);
      await mapped[0];
      // Chunks that the browser is asked for together would arrive together.
      for (const chunk of chunks.slice(1)) {
        mapped.push(map(chunk, { ms: 0 }));
        await afterFlush();
      }
      for (const [i, { buffer, size, stretches }] of chunks.entries()) {
        await mapped[i];
        const contents = buffer.getMappedRange(0, size);
        for (const { index, start, bytes, offset } of stretches)
          results[index].set(new Uint8Array(contents, offset, bytes), start);
      }
      for (const { buffer } of chunks) this.giveBack(buffer);
      return results.map((result) => result.buffer);
    } catch (error) {
      for (const { buffer } of chunks) buffer.destroy();
      throw error;
    }
  }

  dispose(): void {
    this.disposed = true;
    for (const buffer of this.idle.splice(0)) buffer.destroy();
  }

  private take(size: number): GPUBuffer {
    const found = this.idle.findIndex((buffer) => buffer.size >= size);
    if (found >= 0) return this.idle.splice(found, 1)[0];
    this.idle.shift()?.destroy();
    const roomy = Math.min(4 * size, size + STAGING_ROOM, this.gpu.limits.largestBinding);
    return this.gpu.device.createBuffer({ size: roomy, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  }

  private giveBack(buffer: GPUBuffer): void {
    buffer.unmap();
    if (this.disposed || this.idle.length >= MOST_IDLE) buffer.destroy();
    else this.idle.push(buffer);
  }
}
