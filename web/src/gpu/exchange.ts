// What goes into a run and what comes out, in the GPU's own representation.
import type { DType } from "../graph/graph.js";

/** Row-major. Floats are float32, uint8 and bool are bytes, and every other integer is an int32. */
export type Elements = Float32Array | Int32Array | Uint8Array;

/** A scalar input has no shape and one number. A buffer holds `Elements` and needs the usage COPY_SRC. */
export type RunInput = { shape: readonly number[] } & ({ data: Elements | readonly [number] } | { buffer: GPUBuffer });

/** Row-major, one 32-bit word for each element, whatever the dtype. */
export interface RunTensor {
  shape: number[];
  dtype: DType;
  data?: Float32Array | Int32Array;
  buffer?: GPUBuffer;
}

export type RunOutput = RunTensor | number | boolean | string | null | RunOutput[];

export interface Delivery {
  /** Takes a copy of the output. It needs the usage COPY_DST. */
  buffer?: GPUBuffer;
  /** Whether the output is read back. */
  read: boolean;
  /** Adds commands that follow the copy, in the run's own submit. */
  encode?: (encoder: GPUCommandEncoder) => void;
}

/** Says where the `position`-th tensor among a run's outputs goes. Without one, every output is read back. */
export type Deliver = (position: number, bytes: number) => Delivery;
