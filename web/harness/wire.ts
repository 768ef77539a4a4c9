// The messages that Python and the page exchange. webpte/wire.py describes the layout.
import type { Input, Output } from "../src/types.js";

const ALIGNMENT = 8;
const MOST_BYTES = 2 ** 30;
const ARRAYS = {
  float64: Float64Array,
  float32: Float32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
};

type WireValue =
  | { array: keyof typeof ARRAYS; shape: number[]; offset: number; dtype?: string }
  | { number: string }
  | { list: WireValue[] }
  | { plain: boolean | string | null };

/** A stand-in for the runtime's error, for a page whose runtime may have failed to load. */
export const refusal = (code: string, message: string) =>
  Object.assign(new Error(message), { name: "WebPteError", code });

const aligned = (bytes: number) => Math.ceil(bytes / ALIGNMENT) * ALIGNMENT;

/** Tensors are views of `message`, not copies. */
export function decode<Header>(message: ArrayBuffer): { header: Header; values: Input[] } {
  const length = new DataView(message).getUint32(0, true);
  const { header, values } = JSON.parse(new TextDecoder().decode(new Uint8Array(message, 4, length)));
  const start = aligned(4 + length);
  const unpack = (value: WireValue): Input => {
    if ("number" in value) return Number(value.number);
    if (!("array" in value)) return (value as { plain: boolean }).plain;
    const count = value.shape.reduce((a, b) => a * b, 1);
    return { data: new ARRAYS[value.array](message, start + value.offset, count), shape: value.shape };
  };
  return { header, values: values.map(unpack) };
}

export type Parts = Uint8Array<ArrayBuffer>[];

/** The message in parts, among which the tensors are views, not copies. */
export function encode(header: object, values: Output[] = []): Parts {
  const parts: Parts = [];
  let size = 0;
  const pack = (value: Output): WireValue => {
    if (typeof value === "number") return { number: Object.is(value, -0) ? "-0" : String(value) };
    if (Array.isArray(value)) return { list: value.map(pack) };
    if (value === null || typeof value !== "object") return { plain: value };
    const { data, shape, dtype } = value;
    const array = Object.entries(ARRAYS).find(([, type]) => data instanceof type)?.[0] as keyof typeof ARRAYS;
    const offset = size;
    size = aligned(size + data.byteLength);
    const padding = new Uint8Array(size - offset - data.byteLength);
    parts.push(new Uint8Array(data.buffer as ArrayBuffer, data.byteOffset, data.byteLength), padding);
    return { array, shape, offset, dtype };
  };
  const text = new TextEncoder().encode(JSON.stringify({ header, values: values.map(pack) }, jsonSafe));
  if (size > MOST_BYTES) throw refusal("limit", "The results of one call may hold at most 1 GiB: split the batch.");
  const head = new Uint8Array(aligned(4 + text.length));
  new DataView(head.buffer).setUint32(0, text.length, true);
  head.set(text, 4);
  return [head, ...parts];
}

export const sizeOf = (parts: Parts) => parts.reduce((size, part) => size + part.length, 0);

export function join(parts: Parts): Uint8Array<ArrayBuffer> {
  const message = new Uint8Array(sizeOf(parts));
  let start = 0;
  for (const part of parts) {
    message.set(part, start);
    start += part.length;
  }
  return message;
}

/** A signature may hold a constant tensor. */
function jsonSafe(_: string, value: unknown): unknown {
  return ArrayBuffer.isView(value) ? Array.from(value as Uint8Array, Number) : value;
}
