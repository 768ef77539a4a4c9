// Turns whatever `load` is given into random access to bytes.
import { WebPteError } from "../errors.js";
import { type ByteSource, byteSource } from "../format/source.js";
import type { FilePart, FileSource, LoadOptions, Progress } from "../types.js";
import { findCached, isSameVersion, putCached } from "./cache.js";
import { plainMemory } from "./elements.js";

/** A larger file stays in a Blob, which the browser keeps outside the page's memory, and is read piece by piece. */
const MAX_BYTES_IN_MEMORY = 128 << 20;

type Contents = Uint8Array<ArrayBuffer> | Blob;

/** The files of one model. */
export class Downloads {
  private readonly transfers: Progress[] = [];
  private readonly fresh: Parameters<typeof putCached>[] = [];

  constructor(private readonly options: LoadOptions) {}

  async open(file: FileSource): Promise<ByteSource> {
    const parts: readonly FilePart[] = Array.isArray(file) ? file : [file];
    const pieces = await Promise.all(parts.map((part) => this.contents(part, parts.length === 1)));
    const whole = pieces.length === 1 ? pieces[0] : new Blob(pieces);
    const source = explained(byteSource(whole));
    if (!(whole instanceof Blob) || whole.size > MAX_BYTES_IN_MEMORY) return source;
    return byteSource(await source.read(0, whole.size));
  }

  /** Fills the cache. This waits until the files have been read as a model, as a cut-off download can look whole. */
  async keep(): Promise<void> {
    await Promise.all(this.fresh.splice(0).map((entry) => putCached(...entry)));
  }

  private async contents(part: FilePart, alone: boolean): Promise<Contents> {
    if (part instanceof Blob) return part;
    if (part instanceof ArrayBuffer || ArrayBuffer.isView(part)) return bytesOf(part);
    if (!(typeof part === "string" || part instanceof URL || part instanceof Response)) {
      throw new WebPteError(
        "bad-input",
        "A model's file must be a URL, a Response, a Blob, bytes, or a list of those.",
      );
    }
    if (part instanceof Response && part.bodyUsed) {
      throw new WebPteError("bad-input", "The Response has been read already. Fetch it again, or pass its bytes.");
    }
    const transfer: Progress = { loaded: 0 };
    this.transfers.push(transfer);
    try {
      return await (part instanceof Response ? this.receive(part, transfer, alone) : this.fetch(part, transfer, alone));
    } catch (cause) {
      const name = part instanceof Response ? part.url || "the response" : part;
      const cure = "Check the URL and the connection; a server on another origin must allow CORS.";
      throw new WebPteError("network", `Could not download ${name} (${(cause as Error).message}). ${cure}`, { cause });
    }
  }

  private async fetch(url: string | URL, transfer: Progress, alone: boolean): Promise<Contents> {
    const { cache, signal } = this.options;
    if (!cache) return this.receive(await fetch(url, { signal }), transfer, alone);
    const [cached, current] = await Promise.all([
      findCached(url),
      fetch(url, { signal, cache: "no-store" }).catch((error: Error) => error),
    ]);
    if (current instanceof Error) {
      if (!cached) throw current;
      return this.receive(cached, transfer, alone);
    }
    if (cached && isSameVersion(cached, current)) {
      await current.body?.cancel();
      return this.receive(cached, transfer, alone);
    }
    const contents = await this.receive(current, transfer, alone);
    this.fresh.push([url, contents, current.headers]);
    return contents;
  }

  private async receive(response: Response, transfer: Progress, alone: boolean): Promise<Contents> {
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const declared = Number(response.headers.get("Content-Length") ?? Infinity);
    if (declared < Infinity && !response.headers.has("Content-Encoding")) transfer.total = declared;
    const body = this.options.onProgress ? this.counted(response, transfer) : response;
    const small = alone && declared <= MAX_BYTES_IN_MEMORY;
    const contents = small ? new Uint8Array(await body.arrayBuffer()) : await body.blob();
    transfer.total = transfer.loaded = contents instanceof Blob ? contents.size : contents.length;
    this.report();
    return contents;
  }

  private counted(response: Response, transfer: Progress): Response {
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, next) => {
        transfer.loaded += chunk.length;
        // Another origin's Content-Encoding is hidden, and then the declared size is too small.
        if (transfer.loaded > (transfer.total ?? Infinity)) transfer.total = undefined;
        this.report();
        next.enqueue(chunk);
      },
    });
    return new Response(response.body?.pipeThrough(counter, { signal: this.options.signal }));
  }

  private report(): void {
    const sum = (key: keyof Progress) => this.transfers.reduce((all, each) => all + (each[key] ?? Number.NaN), 0);
    const total = sum("total");
    try {
      this.options.onProgress?.({ loaded: sum("loaded"), total: Number.isNaN(total) ? undefined : total });
    } catch (error) {
      reportError(error); // the page's own fault, not the download's
    }
  }
}

function bytesOf(part: ArrayBuffer | ArrayBufferView): Uint8Array<ArrayBuffer> {
  if (!part.byteLength) return new Uint8Array(); // as a buffer is once it has been transferred
  const view = ArrayBuffer.isView(part) ? part : new DataView(part);
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  return plainMemory(bytes) as Uint8Array<ArrayBuffer>;
}

/** Reading fails if a File has changed on disk, the browser had no room for a Blob, or bytes were transferred. */
function explained({ size, read }: ByteSource): ByteSource {
  const explain = (cause: Error) => {
    const message = `The model's file can't be read any more (${cause.message}). Load it again.`;
    throw new WebPteError("bad-file", message, { cause });
  };
  return { size, read: (offset, length) => read(offset, length).catch(explain) };
}
