// Inputs for a model of which only the signature is known.
import type { Input, Output, ValueSpec } from "../src/types.js";

/** Random floats; ones for integers, which suit both indices and masks. */
export function exampleInput(spec: ValueSpec, shape = spec.kind === "tensor" ? spec.shape : []): Input {
  if (spec.kind !== "tensor") return spec.kind === "constant" ? (spec.value as Input) : 1;
  const data = new Float32Array(shape.reduce((count, size) => count * size, 1)).fill(1);
  return { data: spec.dtype.includes("float") ? data.map(Math.random) : data, shape };
}

export function formatOutput(output: Output): string {
  if (Array.isArray(output)) return `[${output.map(formatOutput).join(", ")}]`;
  if (output === null || typeof output !== "object") return String(output);
  const { dtype, shape, data } = output;
  const first = [...data.subarray(0, 8)].map((value) =>
    dtype.includes("float") ? Number(value).toPrecision(5) : value,
  );
  return `${dtype}[${shape.join(", ")}]: ${first.join(", ")}${data.length > first.length ? ", …" : ""}`;
}
