// What the gemm and attention kernels share: a step seen as batches of rows by columns.
import type { Step } from "../fuse/inline.js";
import { type Roles, rolesOf } from "../fuse/roles.js";
import { type Expr, load } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { bindFlat, extentOf, intOf, type Reduction, rewriter, substituter } from "../lower/rewrite.js";
import { range, Tensor } from "../lower/tensor.js";
import { inMemoryOrder } from "./access.js";
import type { Shader, Surroundings } from "./shader.js";
import { below, type Element, elementAt, parameter } from "./store.js";

export interface Product extends Omit<Roles, "splits"> {
  step: Step;
  sum: Reduction;
}

export function productOf(whole: Step, sum: Reduction, { layout }: Surroundings): Product {
  const { splits, ...roles } = rolesOf(inMemoryOrder(whole.vars, layout.address(whole.target, whole.index)), sum);
  const split = substituter(splits);
  const vars = [...roles.batch, ...roles.left, ...roles.right];
  const step = { ...whole, vars, index: whole.index.map((i) => intOf(split, i)), value: split(whole.value) };
  return { ...roles, step, sum: split(sum) as Reduction };
}

export const replacing = (x: Expr, old: Expr, replacement: Expr): Expr =>
  rewriter((node) => (node === old ? replacement : undefined))(x);

/** Some variables, flattened, as a kernel counts them: up to `padded`, which may pass their end. */
export interface Axis {
  vars: readonly Var[];
  padded: Int;
}

export const axis = (vars: readonly Var[], multiple = 1): Axis => ({
  vars,
  padded: I.mul(I.ceilDiv(extentOf(vars), multiple), multiple),
});

export function bindAxes(...placed: [Axis, Int][]): { bindings: Map<Var, Int>; inRange: Expr[] } {
  return {
    bindings: new Map(placed.flatMap(([{ vars }, position]) => [...bindFlat(vars, position)])),
    inRange: placed.map(([{ vars }, position]) => below(position, extentOf(vars))),
  };
}

/** The parameters (batch, row, quad) of a store function, and the four elements that it writes, given each one's sum. */
export function quadOfResults(
  shader: Shader,
  sum: Expr,
  [batch, rows, columns]: [Axis, Axis, Axis],
  sumAt: (lane: number) => Expr,
) {
  const [[batchVar, b], [rowVar, row], [quadVar, quad]] = [batch.padded, rows.padded, I.div(columns.padded, 4)].map(
    parameter,
  );
  const elements = range(4).map((lane): Element => {
    const { bindings, inRange } = bindAxes([batch, b], [rows, row], [columns, I.add(I.mul(quad, 4), lane)]);
    return elementAt(shader, bindings, inRange, replacing(shader.step.value, sum, sumAt(lane)));
  });
  return { vars: [batchVar, rowVar, quadVar], elements };
}

/**
 * Cuts a product's sum into parts for different workgroups. `partial` writes each part's result, with `extra` spare
 * columns, to a scratch tensor, which `read` reads.
 */
export function inParts({ step, batch, left, right, sum }: Product, parts: number, multiple: number, extra = 0) {
  const count = extentOf(sum.def.vars);
  const length = I.mul(I.ceilDiv(count, parts * multiple), multiple);
  const [part, offset] = [I.newVar(parts), I.newVar(length)];
  const position = I.add(I.mul(I.ofAtom(part), length), I.ofAtom(offset));
  const flat = (vars: readonly Var[]) =>
    I.ravel(
      vars.map(I.ofAtom),
      vars.map((v) => v.extent),
    );
  const place = [flat(batch), flat(left)];
  const shape = [parts, extentOf(batch), extentOf(left), I.add(extentOf(right), extra)];
  const target = new Tensor(shape, "float32", { kind: "written", writes: [] });
  return {
    part,
    offset,
    real: below(position, count),
    shift: substituter(bindFlat(sum.def.vars, position)),
    partial: (value: Reduction): Product => ({
      step: { ...step, target, vars: [part, ...step.vars], index: [I.ofAtom(part), ...place, flat(right)], value },
      batch: [part, ...batch],
      left,
      right,
      sum: value,
    }),
    read: (which: Int, column = flat(right)): Expr => load(target, [which, ...place, column]),
  };
}
