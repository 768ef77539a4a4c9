// Finds the tables and the data in a .pte file and its .ptd files.
import { WebPteError } from "../errors.js";
import { CheckedBuffer, items } from "./flatbuffer.js";
import { FlatTensor, type TensorLayout } from "./generated/flat-tensor.js";
import { type BackendDelegate, DataLocation, Program } from "./generated/program.js";
import { expectKind, type FileKind } from "./identify.js";
import type { Budget } from "./limits.js";
import { corrupt, newerSchema, present, quote } from "./refusals.js";
import { type ByteSource, Region } from "./source.js";

const HEAD_BYTES = 64;

export interface NamedEntry {
  region: Region;
  /** What a .ptd file says of the tensor, if anything. */
  layout?: TensorLayout | null;
}

export interface Container {
  program: Program;
  /** The bytes from the start of a constant to the end of its segment. */
  constant(index: number): Region;
  /** The same for the first contents of a mutable buffer. */
  initial(table: number, index: number): Region;
  has(key: string): boolean;
  named(key: string): NamedEntry;
  delegate(delegate: BackendDelegate): Region;
}

export function mismatchedData(key: string, problem: string): WebPteError {
  const message = `The weight ${quote(key)} ${problem}. Pass as \`data\` the .ptd files that were exported with this .pte.`;
  return new WebPteError("bad-file", message);
}

/** A part that the file's own header or segment table promises. */
function promised(file: Region, offset: bigint, size: bigint): Region {
  if (offset + size > file.size) {
    const problem = `has ${file.size} bytes but needs at least ${offset + size}`;
    const name = file.file ? ".ptd" : ".pte";
    throw new WebPteError("bad-file", `The ${name} file is truncated: it ${problem}. Download it again.`);
  }
  return file.slice(offset, size);
}

async function open<T extends Program | FlatTensor>(file: Region, kind: FileKind, table: T, budget: Budget) {
  const head = new CheckedBuffer(await file.read(0, Math.min(file.size, HEAD_BYTES)), budget);
  expectKind(head.bytes(), kind);
  // A .pte without segments has no extended header, and is all flatbuffer.
  let [end, base] = [BigInt(file.size), 0n];
  if (kind === ".ptd" || head.tag(8) === "eh00") {
    promised(file, 0n, 48n);
    if (kind === ".pte") [end, base] = [head.readUint64(16), head.readUint64(24)];
    else [end, base] = [head.readUint64(16) + head.readUint64(24), head.readUint64(32)];
  }
  const buffer = new CheckedBuffer(await promised(file, 0n, end).read(), budget);
  const root = buffer.root(table);
  if (root.version() > 0) throw newerSchema(`schema version ${root.version()}`);
  const segments = items(root as Program, "segments").map((segment) =>
    segment.size() ? promised(file, base + segment.offset(), segment.size()) : file.slice(0, 0),
  );
  return { root, buffer, segment: (index: number) => present(segments[index], "a segment") };
}

export async function openContainer(pte: ByteSource, data: ByteSource[], budget: Budget): Promise<Container> {
  const file = new Region(pte, 0);
  const { root: program, buffer, segment } = await open(file, ".pte", new Program(), budget);

  const named = new Map<string, NamedEntry>();
  const name = (key: string, entry: NamedEntry) => {
    // A key that is a hash of its bytes may repeat. Any other could stand for either of two weights.
    if (named.has(key) && !/[0-9a-f]{64}$/.test(key)) throw mismatchedData(key, "is given twice");
    named.set(key, entry);
  };
  for (const entry of items(program, "namedData")) name(entry.key() ?? "", { region: segment(entry.segmentIndex()) });
  for (const [i, source] of data.entries()) {
    const ptd = await open(new Region(source, i + 1), ".ptd", new FlatTensor(), budget);
    for (const entry of items(ptd.root, "namedData")) {
      name(entry.key() ?? "", { region: ptd.segment(entry.segmentIndex()), layout: entry.tensorLayout() });
    }
  }

  const [constants, ...initials] = [program.constantSegment(), ...items(program, "mutableDataSegments")].map(
    (table) => table && { segment: table.segmentIndex(), offsets: items(table, "offsets") },
  );
  const within = (table: typeof constants, index: number) => {
    const offset = present(table?.offsets[index], "a constant");
    return segment(table?.segment ?? 0).slice(offset);
  };
  const inlineBlobs = items(program, "backendDelegateData");

  return {
    program,
    constant: (index) => within(constants, index),
    initial: (table, index) => within(initials[table], index),
    has: (key) => named.has(key),
    named(key) {
      const entry = named.get(key);
      if (entry) return entry;
      throw mismatchedData(key, data.length ? "is in none of the .ptd files given" : "is kept in a separate .ptd file");
    },
    delegate(delegate) {
      const reference = present(delegate.processed(), "a delegate's data");
      if (reference.location() === DataLocation.SEGMENT) return segment(reference.index());
      const bytes = inlineBlobs[reference.index()]?.dataArray();
      if (!bytes) throw corrupt("a delegate's data is missing");
      return file.slice(bytes.byteOffset - buffer.bytes().byteOffset, bytes.length);
    },
  };
}

/** A delegate's blob: its graph, and the constants that follow it. */
export interface DelegateBlob {
  graph: CheckedBuffer;
  /** Where the graph lies in the file. */
  tables: Region;
  constants: Region;
}

/** Vulkan and XNNPACK blobs have the same header, under different tags. */
export async function openBlob(blob: Region, tags: [string, string], budget: Budget): Promise<DelegateBlob> {
  const header = new CheckedBuffer(await blob.slice(0, 30).read(), budget);
  if (header.tag(4) !== tags[0]) throw newerSchema(`a delegate header ${quote(header.tag(4))}, not ${tags[0]}`);
  const tables = blob.slice(header.readUint32(10), header.readUint32(14));
  budget.spend(tables.size / 64);
  const graph = new CheckedBuffer(await tables.read(), budget);
  if (graph.tag(4) !== tags[1]) throw newerSchema(`a delegate graph ${quote(graph.tag(4))}, not ${tags[1]}`);
  return { graph, tables, constants: blob.slice(header.readUint32(18), header.readUint64(22)) };
}
