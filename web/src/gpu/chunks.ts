// Bytes are copied three times between a page and the GPU: by us, by the browser's GPU process, and over the bus.
// In chunks, those copies overlap.

/** A stretch of the `index`-th array, at `offset` in its chunk. */
export interface Stretch {
  index: number;
  start: number;
  bytes: number;
  offset: number;
}

export interface Chunk {
  size: number;
  stretches: Stretch[];
}

export const USUAL_CHUNKS = 8;

/** Cuts arrays of these lengths, all multiples of four, into at least one chunk. */
export function inChunks(lengths: readonly number[], smallest: number, largest = Infinity): Chunk[] {
  const total = lengths.reduce((sum, length) => sum + length, 0);
  const count = Math.min(Math.floor(total / smallest), USUAL_CHUNKS) || 1;
  const room = Math.min(4 * Math.ceil(total / count / 4), largest);
  const chunks: Chunk[] = [{ size: 0, stretches: [] }];
  for (const [index, length] of lengths.entries())
    for (let start = 0; start < length; ) {
      if (chunks[chunks.length - 1].size === room) chunks.push({ size: 0, stretches: [] });
      const chunk = chunks[chunks.length - 1];
      const bytes = Math.min(length - start, room - chunk.size);
      chunk.stretches.push({ index, start, bytes, offset: chunk.size });
      chunk.size += bytes;
      start += bytes;
    }
  return chunks;
}
