// Reads elements as a file holds them.
import { WebPteError } from "../errors.js";
import type { DType } from "../graph/graph.js";
import { INT_MAX, INT_MIN, INT_RANGE } from "./expr.js";

function halfToNumber(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const special = fraction ? Number.NaN : Infinity;
  const magnitude =
    exponent === 31 ? special : exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24;
  return bits & 0x8000 ? -magnitude : magnitude;
}

/** One 32-bit word for each element. */
export function toWords(unaligned: Uint8Array, dtype: DType): Float32Array | Int32Array {
  const { buffer } = unaligned.slice();
  switch (dtype) {
    case "float32":
      return new Float32Array(buffer);
    case "float16":
      return Float32Array.from(new Uint16Array(buffer), halfToNumber);
    case "bfloat16":
      return new Float32Array(Uint32Array.from(new Uint16Array(buffer), (bits) => bits << 16).buffer);
    case "int64":
      return Int32Array.from(new BigInt64Array(buffer), (value) => {
        if (value >= INT_MIN && value <= INT_MAX) return Number(value);
        throw new WebPteError("limit", `the file holds the int64 constant ${value}, which doesn't fit: ${INT_RANGE}`);
      });
    case "int32":
      return new Int32Array(buffer);
    case "int16":
      return Int32Array.from(new Int16Array(buffer));
    case "int8":
      return Int32Array.from(new Int8Array(buffer));
    default:
      return Int32Array.from(unaligned);
  }
}
