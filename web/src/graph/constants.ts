// Turns regions of a file into the graph's lazy `Data`.
import { type Region, readTogether } from "../format/source.js";
import type { Data } from "./graph.js";

const SMALL_BYTES = 64;

function narrow(bytes: Uint8Array): Uint8Array {
  return new Uint8Array(Float32Array.from(new Float64Array(new Uint8Array(bytes).buffer)).buffer);
}

export class Constants {
  private readonly small = new Map<Region, Data>();

  /** With `float64`, the region holds doubles and the data is their nearest floats. */
  data(region: Region, float64 = false): Data {
    const data: Data = float64
      ? {
          key: `${region.key}:narrowed`,
          byteLength: region.size / 2,
          async read(offset, length) {
            const skipped = offset % 4;
            const doubles = await region.read((offset - skipped) * 2, Math.ceil((skipped + length) / 4) * 8);
            return narrow(doubles).subarray(skipped, skipped + length);
          },
        }
      : { key: region.key, byteLength: region.size, read: (offset, length) => region.read(offset, length) };
    if (data.byteLength <= SMALL_BYTES) this.small.set(region.slice(0), data);
    return data;
  }

  /** Fills in `small` on all the data made so far. */
  async readSmall(): Promise<void> {
    const contents = await readTogether([...this.small.keys()]);
    for (const [region, data] of this.small) {
      const bytes = contents.get(region) as Uint8Array;
      data.small = bytes.length > data.byteLength ? narrow(bytes) : bytes;
    }
  }
}
