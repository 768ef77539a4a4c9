// Converts a caller's elements to the GPU's representation of a dtype.
import type { Elements } from "../gpu/exchange.js";
import { isFloat } from "../lower/dtypes.js";
import type { DType, InputTensor } from "../types.js";

/** What is wrong with an input, as the end of a sentence that names the input. */
export class Mismatch extends Error {}

const INT32 = [-(2 ** 31), 2 ** 31 - 1];

const RANGES: Partial<Record<DType, number[]>> = {
  bool: [0, 1],
  uint8: [0, 255],
  int8: [-128, 127],
  int16: [-32768, 32767],
  int32: INT32,
  int64: INT32,
};

export const isByte = (dtype: DType) => dtype === "bool" || dtype === "uint8";
export const elementCount = (shape: readonly number[]) => shape.reduce((count, size) => count * size, 1);
export const arrayType = (dtype: DType) => (isFloat(dtype) ? Float32Array : isByte(dtype) ? Uint8Array : Int32Array);

export function show(value: unknown): string {
  if (typeof value === "string") return `the string ${JSON.stringify(value.slice(0, 40))}`;
  if (typeof value === "function") return "a function";
  return value && typeof value === "object" ? `a value of type ${value.constructor?.name ?? "Object"}` : String(value);
}

export function isNumeric(value: unknown): value is number | bigint | boolean {
  return typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";
}

/** Some of the browser's interfaces refuse memory that is shared or can grow, as WebAssembly's may. */
export function plainMemory<T extends Elements>(data: T): T {
  return data.buffer instanceof ArrayBuffer && !data.buffer.resizable ? data : (data.slice() as T);
}

/** Returns `data` itself if it needs no conversion. */
export function toElements(data: InputTensor["data"], dtype: DType): Elements {
  const Type = arrayType(dtype);
  if (data instanceof Type && dtype !== "bool" && dtype !== "int8" && dtype !== "int16") return plainMemory(data);
  const range = RANGES[dtype];
  if (!range && ArrayBuffer.isView(data) && typeof data[0] === "number") {
    return new Float32Array(data as ArrayLike<number>);
  }
  const elements = new Type(data.length);
  for (let i = 0; i < elements.length; i++) {
    const element = data[i];
    if (!isNumeric(element)) throw new Mismatch(`element ${i} is ${show(element)}`);
    const value = Number(element);
    if (range && !(value >= range[0] && value <= range[1] && Number.isInteger(value))) {
      const reason = dtype === "int64" && Number.isInteger(value) ? " (the GPU holds int64 in 32 bits)" : "";
      throw new Mismatch(`element ${i} is ${element}, not an integer from ${range[0]} to ${range[1]}${reason}`);
    }
    elements[i] = value;
  }
  return elements;
}

/** The elements and shape of nested arrays, whose rows may be typed arrays. */
export function flatten(nested: ArrayLike<unknown>, rank: number): InputTensor {
  const shape: number[] = [];
  for (let row: unknown = nested; isList(row) && shape.length <= rank; row = row[0]) shape.push(row.length);
  if (shape.length === 1) return { data: nested as ArrayLike<number>, shape };
  const data: number[] = [];
  const visit = (row: unknown, depth: number): void => {
    if (depth === shape.length) return void data.push(row as number);
    if (!isList(row) || row.length !== shape[depth]) throw new Mismatch("its rows differ in length");
    for (let i = 0; i < row.length; i++) visit(row[i], depth + 1);
  };
  visit(nested, 0);
  return { data, shape };
}

export function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
}
