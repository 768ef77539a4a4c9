// The functions through which the gemm and attention kernels read their operands, in vectors of four.
import { allOf, type Expr, named } from "../lower/expr.js";
import * as I from "../lower/int.js";
import { isLoad, isReduction, nodesOf, rewriter, substitute } from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import { type Emitter, isConditionalLoad } from "./emit.js";
import { type Axis, bindAxes } from "./product.js";
import type { Shader } from "./shader.js";
import { checkedOnlyIf, parameter } from "./store.js";

/**
 * A call gives `count` vectors of `value`. With `along: "inner"` they hold 4 * count steps of the inner axis at one
 * outer position; with "outer", each holds four outer positions at one step.
 * Past the inner axis's end they hold zeros. Past the outer axis's end they may hold anything.
 */
export interface Operand {
  value: Expr;
  axes: [batch: Axis, outer: Axis, inner: Axis];
  along: "inner" | "outer";
  count: number;
}

/** `perStep` chunks make a step. */
function lanesOf({ value, axes: [batch, outer, inner], along, count }: Operand, perStep = 1) {
  const [width, run] = along === "inner" ? [1, 4 * count] : [4, count];
  const parameters = [batch.padded, I.div(outer.padded, width), I.div(inner.padded, run * perStep), perStep].map(
    parameter,
  );
  const [b, o, turn, inStep] = parameters.map(([, position]) => position);
  const chunk = I.add(I.mul(turn, perStep), inStep);
  const lanes = range(4 * count).map((lane) => {
    const [across, step] = along === "inner" ? [0, lane] : [lane % 4, lane >> 2];
    const { bindings, inRange } = bindAxes(
      [batch, b],
      [outer, I.add(I.mul(o, width), across)],
      [inner, I.add(I.mul(chunk, run), step)],
    );
    return inRange[2].mask(checkedOnlyIf(substitute(value, bindings), allOf(inRange)), 0);
  });
  return { vars: parameters.map(([v]) => v), lanes, type: `array<vec4f, ${count}>` };
}

const inVectors = (type: string, lanes: readonly Expr[]) => (emitter: Emitter) => {
  const values = emitter.values(lanes);
  return `${type}(${range(lanes.length / 4).map((i) => `vec4f(${values.slice(4 * i, 4 * i + 4).join(", ")})`)})`;
};

/** Defines `name(batch, outer, chunk)`. */
export function defineLoader(shader: Shader, name: string, operand: Operand): void {
  const { vars, lanes, type } = lanesOf(operand);
  shader.define(`${name}(batch: i32, outer: i32, chunk: i32) -> ${type}`, vars.slice(0, 3), inVectors(type, lanes));
}

/**
 * A loader in two halves. `fetch_NAME(batch, outer, step, chunk)` only reads, into a `Raw_NAME`; `decode_NAME` takes
 * that too, and does the arithmetic. A thread waits for memory at its first use of a value, so it can work in between.
 * A step has `perStep` chunks. It comes apart so that what they share, a convolution's tap say, is computed once.
 */
export function defineSplitLoader(shader: Shader, name: string, operand: Operand, perStep: number): void {
  const { vars, lanes, type } = lanesOf(operand, perStep);
  const position = "batch: i32, outer: i32, step: i32, chunk: i32";
  const isRead = (x: Expr) => isLoad(x) || isConditionalLoad(x) || isReduction(x);
  const reads = nodesOf(lanes, (x) => !isRead(x)).filter(isRead);
  // A struct can't be empty.
  const fields = [...reads.map((x, i) => `r${i}: ${x.type}`), "spare: bool"];
  shader.include(`struct Raw_${name} { ${fields.join(", ")} }`);
  const fetch = (emitter: Emitter) => `Raw_${name}(${[...emitter.values(reads), false].join(", ")})`;
  shader.define(`fetch_${name}(${position}) -> Raw_${name}`, vars, fetch);
  const fromRaw = rewriter((x) => (isRead(x) ? named(`raw.r${reads.indexOf(x)}`, x.type) : undefined));
  shader.define(`decode_${name}(${position}, raw: Raw_${name}) -> ${type}`, vars, inVectors(type, lanes.map(fromRaw)));
}
