// Checks a call's inputs against the method's signature, and puts them in the form that the engine takes.
import { WebPteError } from "../errors.js";
import type { RunInput } from "../gpu/exchange.js";
import type { Method, TensorValue } from "../graph/graph.js";
import { isFloat } from "../lower/dtypes.js";
import type { GpuTensor, ImageInput, Inputs, InputTensor, Signature, TensorSpec, ValueSpec } from "../types.js";
import { arrayType, elementCount, flatten, isByte, isList, isNumeric, Mismatch, show, toElements } from "./elements.js";
import { imageToBuffer, isImageSource } from "./image.js";
import type { Scratch } from "./scratch.js";
import { formatSpec, leastSize } from "./signature.js";

const isHostTensor = (value: unknown): value is InputTensor => isList(Object(value).data) && "shape" in Object(value);
const isGpuTensor = (value: unknown): value is GpuTensor => Object(value).buffer instanceof GPUBuffer;
const isImage = (value: unknown): value is ImageInput => isImageSource(Object(value).image);

function wrongCall({ name, inputs }: Signature, problem: string): WebPteError {
  const count = `${inputs.length} input${inputs.length === 1 ? "" : "s"}`;
  return new WebPteError("bad-input", `${name} takes ${count} (${inputs.map(formatSpec).join(", ")}), but ${problem}.`);
}

function isByName({ inputs: specs }: Signature, inputs: Inputs): inputs is [Record<string, never>] {
  const [first] = inputs;
  if (inputs.length !== 1 || !first || Object.getPrototypeOf(first) !== Object.prototype) return false;
  // An input may itself be called "data", "buffer" or "image".
  if (Object.keys(first).every((key) => specs.some((spec) => spec.name === key))) return true;
  return (
    !(specs.length === 1 ? "data" in Object(first) : isHostTensor(first)) && !isGpuTensor(first) && !isImage(first)
  );
}

function byPosition(signature: Signature, inputs: Inputs): unknown[] {
  const specs = signature.inputs;
  if (!isByName(signature, inputs)) {
    if (inputs.length !== specs.length) throw wrongCall(signature, `got ${inputs.length}`);
    return inputs;
  }
  const [named] = inputs;
  const unknown = Object.keys(named).find((key) => !specs.some((spec) => spec.name === key));
  if (unknown !== undefined) {
    const cure = specs.some((spec) => spec.name) ? "" : ". This file doesn't name its inputs: pass them by position";
    throw wrongCall(signature, `none is called ${JSON.stringify(unknown)}${cure}`);
  }
  return specs.map((spec, position) => {
    if (spec.name && Object.hasOwn(named, spec.name)) return named[spec.name];
    if (spec.kind === "constant") return spec.value;
    throw wrongCall(signature, `${spec.name ?? `input ${position}`} is missing`);
  });
}

type Convert = (spec: ValueSpec, position: number) => RunInput;

function eachInput(signature: Signature, graph: Method, convert: Convert): RunInput[] {
  const firstOfGroup: [size: number, position: number, dim: number][] = [];
  return signature.inputs.map((spec, position) => {
    try {
      const input = convert(spec, position);
      (graph.values[graph.inputs[position]] as TensorValue).groups?.forEach((group, d) => {
        firstOfGroup[group] ??= [input.shape[d], position, d];
        const [size, other, dim] = firstOfGroup[group];
        if (input.shape[d] === size) return;
        throw new Mismatch(
          `its dimension ${d} is ${input.shape[d]}, and must equal dimension ${dim} of input ${other}, which is ${size}`,
        );
      });
      return input;
    } catch (error) {
      if (!(error instanceof Mismatch)) throw error;
      const input = `Input ${position}${spec.name ? ` (${spec.name})` : ""} of ${signature.name}`;
      const expected = formatSpec({ ...spec, name: undefined });
      throw new WebPteError("bad-input", `${input} must be ${expected}, but ${error.message}.`, { cause: error.cause });
    }
  });
}

function checkShape(given: readonly number[], spec: TensorSpec): number[] {
  if (!isList(given)) throw new Mismatch(`its shape is ${show(given)}, not a list of sizes`);
  const shape = Array.from(given, Number);
  const fits = (size: number, d: number) =>
    Number.isInteger(size) && size >= leastSize(spec, d) && size <= spec.shape[d];
  if (shape.length === spec.shape.length && shape.every(fits)) return shape;
  throw new Mismatch(`its shape is [${shape.slice(0, 20).join(", ")}]`);
}

function scalarInput(value: unknown, spec: ValueSpec): RunInput {
  const number = isNumeric(value) ? Number(value) : undefined;
  let fits = number !== undefined;
  // ExecuTorch stores a string input as None too.
  if (spec.kind === "constant" && spec.value === null) fits = value === null || typeof value === "string";
  else if (spec.kind === "constant") fits = value === spec.value || Object.is(number, Number(spec.value));
  else if (spec.kind === "scalar" && spec.type === "int") fits = Number.isSafeInteger(number);
  else if (spec.kind === "scalar" && spec.type === "bool") fits = number === 0 || number === 1;
  if (!fits) throw new Mismatch(`it is ${show(value)}`);
  return { shape: [], data: [number ?? 0] };
}

function hostInput(tensor: InputTensor, spec: TensorSpec): RunInput {
  const shape = checkShape(tensor.shape, spec);
  const [count, { length }] = [elementCount(shape), tensor.data];
  if (length !== count) throw new Mismatch(`it has ${length} elements, where its shape needs ${count}`);
  // This may be the caller's own array: the engine copies it if the run has to wait.
  return { shape, data: toElements(tensor.data, spec.dtype) };
}

function gpuInput({ buffer, shape: given, dtype }: GpuTensor, spec: TensorSpec, scratch: Scratch): RunInput {
  const shape = checkShape(given, spec);
  const count = elementCount(shape);
  const widens = isFloat(spec.dtype) ? /float/.test(dtype) : spec.dtype === "int64" && /int/.test(dtype);
  if (dtype !== spec.dtype && !widens) throw new Mismatch(`its dtype is ${dtype}`);
  if (buffer.size < count * 4) throw new Mismatch(`its buffer has ${buffer.size} bytes, not ${count * 4}`);
  if (!(buffer.usage & GPUBufferUsage.COPY_SRC)) throw new Mismatch("its buffer lacks the usage COPY_SRC");
  // The run may have to wait for a compilation, and the caller may refill or destroy its buffer meanwhile.
  const copy = scratch.copy(buffer, count * 4);
  return { shape, buffer: isByte(spec.dtype) ? scratch.toBytes(copy, count) : copy };
}

function imageInput(input: ImageInput, spec: TensorSpec, scratch: Scratch): RunInput {
  const single = spec.shape.map((most, d, all) => (spec.dynamic && d < all.length - 3 ? 1 : most));
  const shape = checkShape(input.shape ?? single, spec);
  const buffer = imageToBuffer(input, shape, spec.dtype, scratch);
  return { shape, buffer: isByte(spec.dtype) ? scratch.toBytes(buffer, elementCount(shape)) : buffer };
}

function tensorInput(value: unknown, spec: TensorSpec, scratch: Scratch): RunInput {
  if (isHostTensor(value)) return hostInput(value, spec);
  if (isNumeric(value) || isList(value)) {
    const tensor = isList(value) ? flatten(value, spec.shape.length) : { data: [value] as number[], shape: [] };
    const fills = tensor.shape.length < 2 && !spec.dynamic && tensor.data.length === elementCount(spec.shape);
    return hostInput(fills ? { ...tensor, shape: spec.shape } : tensor, spec);
  }
  if (isGpuTensor(value)) return gpuInput(value, spec, scratch);
  if (isImageSource(value)) return imageInput({ image: value }, spec, scratch);
  if (isImage(value)) return imageInput(value, spec, scratch);
  throw new Mismatch(`it is ${show(value)}. Pass {data, shape}, an array, {buffer, shape, dtype} or an image`);
}

export function checkInputs(signature: Signature, graph: Method, inputs: Inputs, scratch: Scratch): RunInput[] {
  const values = byPosition(signature, inputs);
  return eachInput(signature, graph, (spec, position) =>
    spec.kind === "tensor" ? tensorInput(values[position], spec, scratch) : scalarInput(values[position], spec),
  );
}

/** Inputs to compile for: zeros, and the example's scalars. */
export function placeholders(signature: Signature, graph: Method, shapes?: readonly (readonly number[])[]): RunInput[] {
  if (shapes && shapes.length !== signature.inputs.length) throw wrongCall(signature, `got ${shapes.length} shapes`);
  return eachInput(signature, graph, (spec, position) => {
    const value = graph.values[graph.inputs[position]];
    if (value.kind === "scalar") return { shape: [], data: [value.initial] };
    const shape = checkShape(shapes?.[position] ?? value.shape, spec as TensorSpec);
    try {
      return { shape, data: new (arrayType(value.dtype))(elementCount(shape)) };
    } catch (cause) {
      throw new WebPteError("limit", `Input ${position} (${formatSpec(spec)}) doesn't fit in memory.`, { cause });
    }
  });
}
