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

/** Row-major elements on the GPU, 32 bits each: f32 for the float dtypes, i32 for all others. */
export interface GpuTensor {
  /** As an input, it needs the usage COPY_SRC. */
  buffer: GPUBuffer;
  shape: readonly number[];
  dtype: DType;
}

export type ImageSource =
  ImageBitmap | ImageData | HTMLImageElement | HTMLVideoElement | VideoFrame | HTMLCanvasElement | OffscreenCanvas;

/** A float input gets (pixel / 255 - mean) / std, and a uint8 input gets the pixel. */
export interface ImageInput {
  image: ImageSource;
  mean?: number | readonly number[];
  std?: number | readonly number[];
  /** "cover" (the default) crops the centre to the input's proportions; "fill" stretches. */
  fit?: "cover" | "fill";
  /** For a dynamic input; by default a batch of one, at its upper bounds. */
  shape?: readonly number[];
}

export type NestedArray = readonly (number | bigint | boolean | NestedArray)[];

export type Input =
  | InputTensor
  | GpuTensor
  | ImageInput
  | ImageSource
  | InputTensor["data"]
  | NestedArray
  | number
  | bigint
  | boolean
  | string
  | null;

/** By position, or one object that has them by name. */
export type Inputs = Input[] | [Record<string, Input>];

export type Output<Tensor = OutputTensor> = Tensor | number | boolean | string | null | Output<Tensor>[];

export type TensorSpec = {
  kind: "tensor";
  name?: string;
  dtype: DType;
  /** Upper bounds, if it is dynamic. */
  shape: number[];
  dynamic: boolean;
  /** The lower bounds of a dynamic input, where the file records them. */
  least?: number[];
};

export type ValueSpec =
  | TensorSpec
  | { kind: "scalar"; name?: string; type: "int" | "float" | "bool" }
  | { kind: "constant"; name?: string; value: Output }
  | { kind: "list"; name?: string; items: ValueSpec[] };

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

export interface ProfiledDispatch extends DispatchInfo {
  ms: number;
}

export interface TracedDispatch extends DispatchInfo {
  /** The method's instructions that were fused into the dispatch. */
  instructions: number[];
  /** The instruction whose result `tensor` is, or -1. */
  instruction: number;
  /** Where `tensor` is all that is computed of the last instruction's result: the whole's shape, and its place there. */
  slice?: { shape: number[]; start: number[] };
  tensor: OutputTensor;
}

export type FilePart = string | URL | Response | Blob | ArrayBuffer | ArrayBufferView;

/** A file, or its parts in order. */
export type FileSource = FilePart | readonly FilePart[];

export interface Progress {
  loaded: number;
  /** Absent while some server has not given a size. */
  total?: number;
}

export interface LoadOptions {
  /** The model's .ptd files. */
  data?: readonly FileSource[];
  /** Follows the download of all the files together. */
  onProgress?: (progress: Progress) => void;
  signal?: AbortSignal;
  /** Keeps files that were given by URL in the browser's Cache API. */
  cache?: boolean;
  /** The page's own device, which is never destroyed. */
  device?: GPUDevice;
  /** Forces the kernels that this kind of adapter would get. */
  profile?: "baseline" | "software" | "discrete" | "integrated";
  /** False gives each op a dispatch of its own. */
  fusion?: boolean;
}
