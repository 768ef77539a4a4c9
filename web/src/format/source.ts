import { corrupt } from "./refusals.js";

/** Random access to a file, so that weights are read only when they are uploaded. */
export interface ByteSource {
  size: number;
  read(offset: number, length: number): Promise<Uint8Array>;
}

/** What has been read from Blobs, and so belongs to its reader alone. */
const copies = new WeakSet<Uint8Array>();

/** Frees bytes that are finished with, if they are a copy. The collector would let hundreds of megabytes pile up. */
export function release(bytes: Uint8Array): void {
  if (copies.delete(bytes)) (bytes.buffer as ArrayBuffer).transfer(0);
}

export function byteSource(bytes: Uint8Array | Blob): ByteSource {
  if (bytes instanceof Blob) {
    return {
      size: bytes.size,
      async read(offset, length) {
        const copy = new Uint8Array(await bytes.slice(offset, offset + length).arrayBuffer());
        copies.add(copy);
        return copy;
      },
    };
  }
  return { size: bytes.length, read: async (offset, length) => bytes.subarray(offset, offset + length) };
}

/** A range of one of a program's files, known to lie inside it. */
export class Region {
  constructor(
    readonly source: ByteSource,
    /** 0 for the .pte, then one number for each .ptd. */
    readonly file: number,
    readonly offset = 0,
    readonly size = source.size,
  ) {}

  /** Equal keys mean equal bytes. */
  get key(): string {
    return `${this.file}:${this.offset}:${this.size}`;
  }

  slice(offset: number | bigint, size: number | bigint = this.size - Number(offset)): Region {
    const [start, length] = [Number(offset), Number(size)];
    if (!(start >= 0 && length >= 0 && start + length <= this.size)) throw corrupt("data lies outside its segment");
    return new Region(this.source, this.file, this.offset + start, length);
  }

  read(offset = 0, length = this.size): Promise<Uint8Array> {
    return this.source.read(this.offset + offset, length);
  }
}

/** A read from a Blob costs about as much as copying this many bytes. */
const READ_AHEAD = 1 << 16;

/** Reads many small regions, joining neighbours into one read. */
export async function readTogether(regions: Region[]): Promise<Map<Region, Uint8Array>> {
  const runs: Region[][] = [];
  for (const region of regions.toSorted((a, b) => a.file - b.file || a.offset - b.offset)) {
    const run = runs.at(-1);
    if (run?.[0].file === region.file && region.offset - run[0].offset < READ_AHEAD) run.push(region);
    else runs.push([region]);
  }
  const contents = new Map<Region, Uint8Array>();
  await Promise.all(
    runs.map(async (run) => {
      const start = run[0].offset;
      const end = run.reduce((last, region) => Math.max(last, region.offset + region.size), start);
      const bytes = await run[0].source.read(start, end - start);
      for (const region of run) {
        contents.set(
          region,
          new Uint8Array(bytes.subarray(region.offset - start, region.offset - start + region.size)),
        );
      }
    }),
  );
  return contents;
}
