// The shapes of what crosses the public interface.
import type { DType } from "./graph/graph.js";

export type { DType };

export type TypedArray = Float32Array | BigInt64Array | Int32Array | Int16Array | Int8Array | Uint8Array;

/** Row-major elements. They are converted to the dtype that the model expects, unless that would change a value's kind. */
export interface InputTensor {
  data: ArrayLike<number> | ArrayLike<bigint> | ArrayLike<boolean>;
  shape: readonly number[];
}

/** Row-major elements: float16 and bfloat16 come as Float32Array, bool as Uint8Array, int64 as BigInt64Array. */
export interface OutputTensor {
  data: TypedArray;
  shape: number[];
  dtype: DType;
}

export type Input = InputTensor | number | boolean;
export type Output = OutputTensor | number | boolean | string | null | Output[];

export type ValueSpec =
  | { kind: "tensor"; dtype: DType; shape: number[]; dynamic: boolean }
  | { kind: "scalar"; type: "int" | "float" | "bool" }
  | { kind: "constant"; value: Output };

export interface Signature {
  name: string;
  inputs: ValueSpec[];
  outputs: ValueSpec[];
  /** How often the file calls each op. */
  ops: Record<string, number>;
}

export interface DispatchInfo {
  /** The algorithm: "map", "reduce", "gemm", "attention", ... */
  kernel: string;
  /** The ops that were fused into it. */
  ops: string[];
  /** The shape of the tensor that it writes. */
  shape: number[];
  wgsl: string;
}

/** What a method compiles to for one set of input shapes. */
export interface PlanInfo {
  dispatches: DispatchInfo[];
  pipelines: number;
  bytes: { weights: number; activations: number; livePeak: number; state: number };
}

export interface AdapterInfo {
  vendor: string;
  architecture: string;
  description: string;
  software: boolean;
  features: string[];
}
