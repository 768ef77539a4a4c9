// The one graph that every front end translates into: ATen-named calls on numbered values.

export type DType = "bool" | "uint8" | "int8" | "int16" | "int32" | "int64" | "float16" | "bfloat16" | "float32";

export const BYTES_PER_ELEMENT: Record<DType, number> = {
  bool: 1,
  uint8: 1,
  int8: 1,
  int16: 2,
  int32: 4,
  int64: 8,
  float16: 2,
  bfloat16: 2,
  float32: 4,
};

/** Little-endian elements that stay in the file until they are uploaded. */
export interface Data {
  /** Equal keys mean equal bytes, across all the methods of a program. */
  key: string;
  byteLength: number;
  read(offset: number, length: number): Promise<Uint8Array>;
  /** The bytes themselves when there are at most 64, so that scalars fold without waiting. */
  small?: Uint8Array;
}

export interface TensorValue {
  kind: "tensor";
  dtype: DType;
  /** Logical sizes as recorded: only upper bounds if the method has a dynamic input. A result may have none. */
  shape: number[];
  /** On a method's input: its sizes may be smaller than `shape`. */
  dynamic?: boolean;
  /** On a dynamic input, where the file records them: its least sizes. */
  least?: number[];
  /** With `least`, a number for each size. Among a method's inputs, sizes that share one must be equal. */
  groups?: number[];
  /** A constant's elements, or the first contents of state (zeros if absent). */
  data?: Data;
  /** The order of dimensions in `data`, outermost first; row-major if absent. */
  order?: number[];
  /** Set on a buffer that lasts between runs. Methods that use the same name share it. */
  state?: string;
}

/** A number that is a method's input, or that instructions overwrite. */
export interface ScalarValue {
  kind: "scalar";
  type: "int" | "float" | "bool";
  initial: number;
  /** Set on an input that was None or a string at export, which nothing reads. Most files give null for both. */
  fixed?: string | null;
}

export type Value = TensorValue | ScalarValue;

/** An index into `Method.values`. */
export interface Ref {
  ref: number;
}

export type Argument = Ref | number | boolean | string | null | Argument[];

export interface Call {
  kind: "call";
  /**
   * The key in the op table: the op's name with no overload, and for ATen with no namespace and no `_copy` on views.
   * So "add", "view", "_to_copy", "copy_", "sym_size", "et_vk.prepack", "llama.update_cache", and "prim.add" for
   * arithmetic on scalars and the other `executorch_prim` ops. Overloads differ in their arguments alone.
   */
  op: string;
  /** The schema's inputs in order, without out tensors. */
  args: Argument[];
  /** The values that take the results. A result's dtype is that of its value. */
  outputs: number[];
}

export interface Move {
  kind: "move";
  from: Argument;
  to: number;
}

/** Continues at instruction `target` if the condition (a scalar or a one-element tensor) is false. */
export interface Jump {
  kind: "jump";
  unless: Argument;
  target: number;
}

export type Instruction = Call | Move | Jump;

export interface Method {
  name: string;
  values: Value[];
  inputs: number[];
  /** By position, where the file records one. */
  inputNames?: (string | undefined)[];
  outputs: Argument[];
  instructions: Instruction[];
}

export interface Program {
  methods: Method[];
  /** How many blobs of each delegate were inlined. */
  delegates: Record<string, number>;
}
