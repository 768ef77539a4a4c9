import type { Argument, Method } from "../graph/graph.js";
import type { Signature, TensorSpec, ValueSpec } from "../types.js";

function usedValues({ instructions, outputs }: Method): Set<number> {
  const used = new Set<number>();
  const visit = (argument: Argument): void => {
    if (Array.isArray(argument)) argument.forEach(visit);
    else if (argument && typeof argument === "object") used.add(argument.ref);
  };
  for (const step of instructions)
    visit(step.kind === "call" ? step.args : step.kind === "move" ? step.from : step.unless);
  visit(outputs);
  return used;
}

export function describeMethod(method: Method): Signature {
  const { name, values, instructions } = method;
  const varies = method.inputs.some((ref) => values[ref].kind === "tensor" && values[ref].dynamic);
  let used: Set<number> | undefined;

  function output(argument: Argument): ValueSpec {
    if (Array.isArray(argument)) return { kind: "list", items: argument.map(output) };
    if (argument === null || typeof argument !== "object") return { kind: "constant", value: argument };
    const value = values[argument.ref];
    if (value.kind === "scalar") return { kind: "scalar", type: value.type };
    return { kind: "tensor", dtype: value.dtype, shape: [...value.shape], dynamic: value.dynamic ?? varies };
  }

  function input(ref: number): ValueSpec {
    const value = values[ref];
    if (value.kind === "tensor") {
      const { dtype, shape, dynamic = false, least } = value;
      return { kind: "tensor", dtype, shape: [...shape], dynamic, ...(least && { least: [...least] }) };
    }
    if (value.fixed !== undefined) return output(value.fixed);
    used ??= usedValues(method);
    if (used.has(ref)) return output({ ref });
    // Export wrote the example's value into the graph, so any other would be ignored.
    return output(value.type === "bool" ? !!value.initial : value.initial);
  }

  const ops = new Map<string, number>();
  for (const step of instructions) if (step.kind === "call") ops.set(step.op, (ops.get(step.op) ?? 0) + 1);
  const inputs = method.inputs.map(input);
  for (const [position, label] of method.inputNames?.entries() ?? []) if (label) inputs[position].name = label;
  return { name, inputs, outputs: method.outputs.map(output), ops: Object.fromEntries(ops) };
}

export const leastSize = ({ shape, dynamic, least }: TensorSpec, d: number): number =>
  least?.[d] ?? (dynamic ? 0 : shape[d]);

/** As in: x: float32[1, ≤128, 4…32] */
export function formatSpec(spec: ValueSpec): string {
  const prefix = spec.name ? `${spec.name}: ` : "";
  if (spec.kind === "tensor") {
    const sizes = spec.shape.map((most, d) => {
      const least = leastSize(spec, d);
      return least === most ? most : least ? `${least}…${most}` : `≤${most}`;
    });
    return `${prefix}${spec.dtype}[${sizes.join(", ")}]`;
  }
  if (spec.kind === "list") return `${prefix}[${spec.items.map(formatSpec).join(", ")}]`;
  return prefix + (spec.kind === "scalar" ? spec.type : `the constant ${spec.value}`);
}
