// Writes a few elements of a step's target, four at a time where they are neighbours.
import type { Step } from "../fuse/inline.js";
import { narrow } from "../lower/dtypes.js";
import { allOf, constant, type Expr, identity, int, named, type Reducer } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { type Bindings, intOf, nodesOf, rewriter, substituter } from "../lower/rewrite.js";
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

/** What leaves a value as it is under the op that joins `old` and `held` in `merged`. */
function neutralOf(merged: Expr, [old, held]: Expr[]): Expr {
  const joining = nodesOf([merged]).filter((x) => x.type === old.type && x.args[0] === old && x.args[1] === held);
  const { name } = joining[0].def as { name: string };
  return old.type === "bool" ? constant(+(name === "and"), "i32") : identity(name as Reducer, old.type);
}

/**
 * A thread takes the element, leaving a neutral one, and puts back the merged value. Whatever it displaces, it merges in
 * turn. Unlike with compare-and-swap, many threads can succeed at once, so writes to one element don't take n² attempts.
 */
function combineAtomically(emitter: Emitter, address: string, value: string): void {
  const { target, combine } = emitter.shader.step;
  const type = wordType(target);
  const operands = ["taken", "held"].map((name) => named(`bitcast<${type}>(${name})`, type).to(target.type));
  const merged = (combine as NonNullable<typeof combine>)(operands[0], operands[1]);
  const neutral = `bitcast<u32>(${emitter.value(neutralOf(merged, operands))})`;
  emitter.block(`for (var held = bitcast<u32>(${value}); ; )`, () => {
    emitter.line(`let taken = atomicExchange(&result[${address}], ${neutral});`);
    const bits = `bitcast<u32>(${emitter.value(narrow(merged, target.dtype).to(type))})`;
    emitter.line(`held = atomicExchange(&result[${address}], ${bits});`);
    emitter.line(`if (held == ${neutral}) { break; }`);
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
