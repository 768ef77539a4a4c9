// ExecuTorch's scalar types, and the two that load as float32: float64 and complex64.
import { unsupported } from "../format/refusals.js";
import type { DType } from "./graph.js";

export const FLOAT32 = 6;
export const FLOAT64 = 7;
export const COMPLEX64 = 9;

/** By ScalarType number, which is PyTorch's. */
const DTYPES: Record<number, DType> = {
  0: "uint8",
  1: "int8",
  2: "int16",
  3: "int32",
  4: "int64",
  5: "float16",
  [FLOAT32]: "float32",
  [FLOAT64]: "float32",
  [COMPLEX64]: "float32",
  11: "bool",
  15: "bfloat16",
};

function lacking(scalarType: number): string {
  if (scalarType >= 23 && scalarType <= 26) return "float8";
  return (
    { 8: "complex32", 10: "complex128", 27: "uint16", 28: "uint32", 29: "uint64" }[scalarType] ?? `number ${scalarType}`
  );
}

export function dtypeOf(scalarType: number): DType {
  const dtype = DTYPES[scalarType];
  if (dtype) return dtype;
  const cure = "Convert it to float32 or a signed integer type, and export again.";
  throw unsupported(`The model has a tensor of dtype ${lacking(scalarType)}, which WebGPU lacks`, cure);
}

export function refuseFloat64(where: string): Error {
  const cure = "Export model.float() with float32 inputs, and remove any casts to float64.";
  return unsupported(`The model uses float64 ${where}, which WebGPU lacks`, cure);
}

/** Ops whose float64 results are quantization scales, or only rearrange what was narrowed already. */
export const MAY_GIVE_FLOAT64 = /^((quantized_decomposed|torchao)\.|(view|clone|alias|(un)?squeeze|expand|permute)$)/;

/** Ops that are right on complex tensors held as pairs of floats. */
export const MAY_USE_COMPLEX = /^(_fft_.2.|view_as_real|view_as_complex|clone|alias)$/;
