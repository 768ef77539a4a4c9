// Puts the engine's results in their public form.
import type { RunOutput, RunTensor } from "../gpu/exchange.js";
import type { DType, GpuTensor, Output, OutputTensor, TypedArray } from "../types.js";
import type { Scratch } from "./scratch.js";

export function mapTensors<T>(outputs: RunOutput[], convert: (tensor: RunTensor) => T): Output<T>[] {
  return outputs.map((output) => {
    if (Array.isArray(output)) return mapTensors(output, convert);
    return output !== null && typeof output === "object" ? convert(output) : output;
  });
}

const NARROW: Partial<Record<DType, new (words: ArrayLike<number>) => TypedArray>> = {
  bool: Uint8Array,
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
};

/** Writes halves, because making a BigInt for each element is slow. */
function widen(words: ArrayLike<number>): BigInt64Array {
  const halves = new Int32Array(words.length * 2);
  for (let i = 0; i < words.length; i++) {
    halves[2 * i] = words[i];
    halves[2 * i + 1] = words[i] >> 31;
  }
  return new BigInt64Array(halves.buffer);
}

export function hostTensor({ data, shape, dtype }: RunTensor): OutputTensor {
  const words = data as NonNullable<typeof data>;
  const Narrow = NARROW[dtype];
  return { data: dtype === "int64" ? widen(words) : Narrow ? new Narrow(words) : words, shape: [...shape], dtype };
}

export function gpuTensor({ buffer, shape, dtype }: RunTensor, results: Scratch): GpuTensor {
  return { buffer: buffer ?? results.buffer(0), shape: [...shape], dtype };
}
