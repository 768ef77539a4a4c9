// Scalar expressions: what one element of a tensor is, in terms of elements of other tensors.
import { WebPteError } from "../errors.js";
import type { Int, Var } from "./int.js";
import * as I from "./int.js";
import { intern } from "./intern.js";
import { simplify } from "./simplify.js";
import type { Tensor } from "./tensor.js";

/** What the GPU computes in. Every float dtype is an f32 there, and every integer dtype an i32. */
export type Type = "f32" | "i32" | "bool";

/** "attend" is the softmax-weighted sum of `weigh(score, value)`; "attendOrZero" gives 0 where every score is -inf. */
export type Reducer = "add" | "mul" | "max" | "min" | "attend" | "attendOrZero";

/** A float that the host works out before each run. */
export class HostFloat {
  constructor(readonly slot: number) {}
}

export type Definition =
  | { kind: "const"; value: number }
  | { kind: "int"; value: Int }
  | { kind: "host"; value: HostFloat }
  | { kind: "load"; tensor: Tensor; index: readonly Int[] }
  /** An operator, a WGSL built-in, or a function of `wgsl/math.wgsl`. */
  | { kind: "op"; name: string }
  | { kind: "reduce"; reducer: Reducer; vars: readonly Var[] }
  /** The first argument; the run is rejected with `problem` where the second is false. */
  | { kind: "check"; problem: string }
  /** A variable of the kernel around the expression. */
  | { kind: "name"; name: string };

export type Operand = Expr | number;

/** The computed values that these indices use. */
export function valuesIn(ints: readonly Int[]): readonly Expr[] {
  if (!ints.some(I.isIndirect)) return I.NONE;
  return ints.flatMap((x) => [...I.atomsOf(x)]).flatMap((atom) => (atom.kind === "value" ? [atom.expr] : []));
}

export class Expr {
  readonly free: readonly Var[];
  /** Its indices, if it is a load, or its value, if it is an index. */
  readonly ints: readonly Int[];
  /** The computed values that its indices use. */
  readonly indirect: readonly Expr[];
  /** Whether computing it may reject the run. */
  readonly checks: boolean;

  constructor(
    readonly id: number,
    readonly type: Type,
    readonly def: Definition,
    readonly args: readonly Expr[],
  ) {
    const ints = def.kind === "load" ? def.index : def.kind === "int" ? [def.value] : I.NONE;
    this.ints = ints;
    let free: readonly Var[] = I.NONE;
    for (const arg of args) free = I.union(free, arg.free);
    for (const x of ints) free = I.union(free, I.freeVars(x));
    this.free = def.kind === "reduce" ? free.filter((v) => !def.vars.includes(v)) : free;
    this.indirect = valuesIn(ints);
    this.checks = def.kind === "check" || args.some((arg) => arg.checks) || this.indirect.some((each) => each.checks);
  }

  get constant(): number | undefined {
    return this.def.kind === "const" ? this.def.value : undefined;
  }

  is(name: string): boolean {
    return this.def.kind === "op" && this.def.name === name;
  }

  /** A function of this and further values of the same type, with a result of that type. */
  call(name: string, ...others: Operand[]): Expr {
    return op(name, this.type, [this, ...others.map((other) => like(this, other))]);
  }

  /** The same, with a boolean result. */
  test(name: string, ...others: Operand[]): Expr {
    return op(name, "bool", [this, ...others.map((other) => like(this, other))]);
  }

  add(other: Operand): Expr {
    return this.call(this.type === "bool" ? "or" : "add", other);
  }
  sub(other: Operand): Expr {
    return this.call("sub", other);
  }
  mul(other: Operand): Expr {
    return this.call(this.type === "bool" ? "and" : "mul", other);
  }
  /** The hardware's division, good to 2.5 ULP; `call("quotient", x)` rounds correctly. */
  div(other: Operand): Expr {
    return this.call("div", other);
  }
  /** The same value, which no driver may fuse or regroup with the operations on it. For what decides a rounding. */
  settled(): Expr {
    return this.type === "f32" && this.constant === undefined && !this.is("settled") ? this.call("settled") : this;
  }
  neg(): Expr {
    return this.call("neg");
  }
  square(): Expr {
    return this.mul(this);
  }
  max(other: Operand): Expr {
    return this.call(this.type === "bool" ? "or" : "max", other);
  }
  min(other: Operand): Expr {
    return this.call(this.type === "bool" ? "and" : "min", other);
  }
  eq(other: Operand): Expr {
    return this.test("eq", other);
  }
  ne(other: Operand): Expr {
    return this.eq(other).not();
  }
  lt(other: Operand): Expr {
    return this.test("lt", other);
  }
  le(other: Operand): Expr {
    return this.test("le", other);
  }
  gt(other: Operand): Expr {
    return like(this, other).lt(this);
  }
  ge(other: Operand): Expr {
    return like(this, other).le(this);
  }
  and(other: Operand): Expr {
    return this.call("and", other);
  }
  or(other: Operand): Expr {
    return this.call("or", other);
  }
  not(): Expr {
    return this.call("not");
  }

  /** `yes` where this is true, else `no`. Two plain numbers make a float. */
  select(yes: Operand, no: Operand): Expr {
    return choose("select", this, yes, no);
  }

  /** Like `select`, for branches that may read out of range where they aren't chosen. */
  mask(yes: Operand, no: Operand): Expr {
    return choose("mask", this, yes, no);
  }

  /** The machine's conversion; `cast` in `dtypes.ts` has PyTorch's. */
  to(type: Type): Expr {
    if (type === this.type) return this;
    return type === "bool" ? this.ne(0) : op(type, type, [this]);
  }

  /** This value, rejecting the run with `problem` where `ok` is false. */
  check(ok: Expr, problem: string): Expr {
    return ok.constant === 1 ? this : node(this.type, { kind: "check", problem }, `check ${problem}`, [this, ok]);
  }

  /** This integer as an index, which the caller knows to lie below `size`. */
  toIndex(size: Int): Int {
    return toInt(this, 0, I.highest(size) - 1);
  }
}

function node(type: Type, def: Definition, key: string, args: readonly Expr[] = []): Expr {
  let text = type + key;
  for (const arg of args) text += ` ${arg.id}`;
  return intern(text, (id) => new Expr(id, type, def, args));
}

function choose(name: string, condition: Expr, yes: Operand, no: Operand): Expr {
  const typed = [yes, no].find((branch) => branch instanceof Expr) ?? constant(0, "f32");
  return op(name, typed.type, [condition, like(typed, yes), like(typed, no)]);
}

const like = (model: Expr, x: Operand): Expr => (typeof x === "number" ? constant(x, model.type) : x);

export const INT_MIN = -(2 ** 31);
export const INT_MAX = 2 ** 31 - 1;
export const INT_RANGE = "the GPU holds integers in 32 bits, from -2147483648 to 2147483647";

export function constant(given: number, type: Type): Expr {
  const value = type === "f32" ? Math.fround(given) : type === "i32" ? Math.trunc(given) || 0 : +(given !== 0);
  if (type === "i32" && (value < INT_MIN || value > INT_MAX))
    throw new WebPteError("limit", `the integer ${given} doesn't fit: ${INT_RANGE}`);
  return node(type, { kind: "const", value }, Object.is(value, -0) ? "-0" : `${value}`);
}

export const float = (x: Int): Expr => (typeof x === "number" ? constant(x, "f32") : int(x).to("f32"));

export function int(value: Int): Expr {
  if (typeof value === "number") return constant(value, "i32");
  const atom = I.soleAtom(value);
  return atom?.kind === "value" ? atom.expr : node("i32", { kind: "int", value }, `#${value.id}`);
}

export const asInt = (x: Expr): Int | undefined =>
  x.type === "i32" && (x.def.kind === "int" || x.def.kind === "const") ? x.def.value : undefined;

export const toInt = (x: Expr, lo: number, hi: number): Int => asInt(x) ?? I.ofValue(x, lo, hi);

export const host = (value: HostFloat): Expr => node("f32", { kind: "host", value }, `host ${value.slot}`);

export const named = (name: string, type: Type): Expr => node(type, { kind: "name", name }, `name ${name}`);

export function load(tensor: Tensor, index: readonly Int[]): Expr {
  let key = `load ${tensor.id}`;
  for (const i of index) key += ` ${I.keyOf(i)}`;
  return node(tensor.type, { kind: "load", tensor, index }, key);
}

export const op = (name: string, type: Type, args: readonly Expr[]): Expr =>
  simplify(name, type, args) ?? node(type, { kind: "op", name }, name, args);

/** Whether `0 <= index < size`. */
export const within = (index: Int, size: Int): Expr =>
  int(index)
    .ge(0)
    .and(int(index).lt(int(size)));

export const allOf = (conditions: readonly Expr[]): Expr => conditions.reduce((a, b) => a.and(b), constant(1, "bool"));

/** What a reduction over nothing gives. */
export function identity(reducer: Reducer, type: Type): Expr {
  if (reducer === "max") return constant(type === "f32" ? -Infinity : INT_MIN, type);
  if (reducer === "min") return constant(type === "f32" ? Infinity : INT_MAX, type);
  return constant(reducer === "mul" ? 1 : 0, type);
}

export function reduceOver(reducer: Reducer, vars: readonly Var[], body: Expr): Expr {
  if (vars.length === 0) return body;
  if (vars.some((v) => v.extent === 0)) return identity(reducer, body.type);
  return node(body.type, { kind: "reduce", reducer, vars }, `${reducer} ${vars.map((v) => v.id)}`, [body]);
}

/** An index over `shape`, and its variables: a dimension of size 1 needs none. */
export function newIndex(shape: readonly Int[]): { index: Int[]; vars: Var[] } {
  const each = shape.map((size) => (size === 1 ? undefined : I.newVar(size)));
  return { index: each.map((v) => (v ? I.ofAtom(v) : 0)), vars: each.filter((v) => v !== undefined) };
}

/** Combines `element(index)` over every index in `shape`. The body is an f32 or an i32. */
export function fold(reducer: Reducer, shape: readonly Int[], element: (index: Int[]) => Expr): Expr {
  const { index, vars } = newIndex(shape);
  return reduceOver(reducer, vars, element(index));
}

/** `x` with other arguments, simplified afresh. */
export function withArgs(x: Expr, args: readonly Expr[]): Expr {
  if (args.every((arg, i) => arg === x.args[i])) return x;
  if (x.def.kind === "op") return op(x.def.name, x.type, args);
  if (x.def.kind === "check") return args[0].check(args[1], x.def.problem);
  return x.def.kind === "reduce" ? reduceOver(x.def.reducer, x.def.vars, args[0]) : x;
}
