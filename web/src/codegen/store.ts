// Writes a few elements of a step's target, four at a time where they are neighbours.
import type { Step } from "../fuse/inline.js";
import { narrow } from "../lower/dtypes.js";
import { allOf, type Expr, int, named } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { type Bindings, intOf, rewriter, substituter } from "../lower/rewrite.js";
import { asQuad, type Emitter } from "./emit.js";
import { type Shader, wordType } from "./shader.js";

export interface Element {
  address: Int;
  value: Expr;
  when: Expr;
}

/** `x` with its checks passing wherever `matters` is false. */
export function checkedOnlyIf(x: Expr, matters: Expr): Expr {
  if (!x.checks || matters.constant === 1) return x;
  return rewriter((node, rebuild) => {
    if (!node.checks) return node;
    if (node.def.kind !== "check") return undefined;
    return rebuild(node.args[0]).check(rebuild(node.args[1]).or(matters.not()), node.def.problem);
  })(x);
}

/** `x` without complaints from the branches that a mask doesn't choose. */
export const withMaskedChecks = (x: Expr): Expr =>
  rewriter((node, rebuild) => {
    if (!node.checks) return node;
    if (!node.is("mask")) return undefined;
    const [condition, yes, no] = node.args.map(rebuild);
    return condition.mask(checkedOnlyIf(yes, condition), checkedOnlyIf(no, condition.not()));
  })(x);

export const below = (position: Int, extent: Int): Expr => int(position).lt(int(extent));

export const addressOf = ({ surroundings }: Shader, { target, index }: Step): Int =>
  surroundings.layout.address(target, index);

/** The step's element for these values of its variables, to be written if `inRange` all hold. */
export function elementAt(
  shader: Shader,
  bindings: Bindings,
  inRange: readonly Expr[],
  value = shader.step.value,
): Element {
  const { step } = shader;
  const bound = substituter(bindings);
  const real = allOf(inRange);
  const address = addressOf(shader, step);
  return {
    address: I.recombine(intOf(bound, address)),
    value: bound(narrow(value, step.target.dtype).to(wordType(step.target))),
    when: step.when ? real.and(checkedOnlyIf(bound(step.when), real)) : real,
  };
}

/** The quad that four elements fill, in order. */
export function quadOf(addresses: readonly Int[]): Int | undefined {
  const first = asQuad(addresses[0]);
  const adjacent = addresses.length === 4 && addresses.every((address, i) => address === I.add(addresses[0], i));
  return adjacent && first?.lane === 0 ? first.quad : undefined;
}

function combineAtomically(emitter: Emitter, address: string, value: string): void {
  const { target, combine } = emitter.shader.step;
  const type = wordType(target);
  const operands = [named(`bitcast<${type}>(seen)`, type), named(value, type)].map((x) => x.to(target.type));
  const merged = narrow((combine as NonNullable<typeof combine>)(operands[0], operands[1]), target.dtype).to(type);
  emitter.block(`for (var seen = atomicLoad(&result[${address}]); ; )`, () => {
    const bits = `bitcast<u32>(${emitter.value(merged)})`;
    emitter.line(`let attempt = atomicCompareExchangeWeak(&result[${address}], seen, ${bits});`);
    emitter.line("if (attempt.exchanged) { break; }");
    emitter.line("seen = attempt.old_value;");
  });
}

function storeAll(emitter: Emitter, elements: readonly Element[]): void {
  const { shader } = emitter;
  const values = emitter.values(elements.map((each) => each.value));
  for (let i = 0; i < elements.length; i++) {
    const quad = shader.step.combine ? undefined : quadOf(elements.slice(i, i + 4).map((each) => each.address));
    const at = emitter.int(quad ?? elements[i].address);
    if (shader.step.combine) combineAtomically(emitter, at, values[i]);
    else if (quad === undefined) emitter.line(`${shader.writer(false)}(${at}, ${values[i]});`);
    else {
      emitter.line(`${shader.writer(true)}(${at}, vec4(${values.slice(i, i + 4).join(", ")}));`);
      i += 3;
    }
  }
}

export function store(emitter: Emitter, elements: readonly Element[]): undefined {
  for (const when of new Set(elements.map((each) => each.when))) {
    const group = elements.filter((each) => each.when === when);
    if (when.constant === undefined) emitter.block(`if (${emitter.value(when)})`, () => storeAll(emitter, group));
    else if (when.constant) storeAll(emitter, group);
  }
}

/** A variable that counts to `extent` and is never simplified away, as a function's parameter. */
export function parameter(extent: Int): [Var, Int] {
  const v = I.newVar(extent);
  return [v, extent === 1 ? 0 : I.ofAtom(v)];
}
