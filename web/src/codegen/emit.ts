// Prints expressions as the statements of one WGSL function. Equal subexpressions are computed once, and loads of
// neighbouring elements become one load of four.
import { type Expr, identity, type Reducer, type Type } from "../lower/expr.js";
import type { Atom, Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import {
  bindFlat,
  extentOf,
  isLoad,
  isReduction,
  type Load,
  nodesOf,
  type Reduction,
  substituter,
} from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import type { Shader } from "./shader.js";
import { inLibrary } from "./template.js";

const INFIX: Record<string, string> = {
  add: "+",
  sub: "-",
  mul: "*",
  div: "/",
  eq: "==",
  lt: "<",
  le: "<=",
  and: "&",
  or: "|",
  xor: "^",
};

/** The text of op `name` on arguments of `type`. */
export function applied(name: string, type: Type, args: readonly string[]): string {
  if (name in INFIX) return args.join(` ${INFIX[name]} `);
  if (name === "neg") return `-${args[0]}`;
  if (name === "not") return `${type === "bool" ? "!" : "~"}${args[0]}`;
  if (name === "select" || name === "mask") return `select(${args.toReversed().join(", ")})`;
  return `${inLibrary(`${name}_${type}`) ? `${name}_${type}` : name}(${args.join(", ")})`;
}

function literal(value: number, type: Type): string {
  if (type === "bool") return `${value !== 0}`;
  if (type === "i32") return value < 0 ? `i32(${value})` : `${value}i`;
  if (Number.isFinite(value) && !Object.is(value, -0)) return value < 0 ? `(${value}f)` : `${value}f`;
  return `from_bits(0x${new Uint32Array(Float32Array.of(value).buffer)[0].toString(16)}u)`;
}

/** `address` as `4 * quad + lane`, if the lane is the same for every thread. */
export function asQuad(address: Int): { quad: Int; lane: number } | undefined {
  const lane = I.constantTerm(address) & 3;
  const start = I.sub(address, lane);
  return I.isMultiple(start, 4) ? { quad: I.divideExactly(start, 4), lane } : undefined;
}

export const isConditionalLoad = (x: Expr): boolean =>
  x.is("mask") && isLoad(x.args[1]) && x.type !== "bool" && x.args[2].constant !== undefined;

/** Past these, a reduction is a loop. */
const MOST_UNROLLED_TERMS = 64;
const MOST_UNROLLED_NODES = 1500;

function isUnrolled({ def, args }: Reduction): boolean {
  const terms = extentOf(def.vars);
  if (typeof terms !== "number" || terms > MOST_UNROLLED_TERMS) return false;
  const varying = nodesOf(args, (x) => x.free.some((v) => def.vars.includes(v)));
  return terms * varying.length <= MOST_UNROLLED_NODES;
}

export class Emitter {
  text = "";
  private readonly scopes: Map<unknown, string>[];
  private names = 0;
  /** How many unrolled reductions are being printed. A branch for each of their loads would make them wait in turn. */
  private unrolling = 0;

  constructor(
    readonly shader: Shader,
    parameters: Map<Var, string>,
  ) {
    this.scopes = [parameters];
  }

  line(statement: string): void {
    this.text += `${"  ".repeat(this.scopes.length)}${statement}\n`;
  }

  block(head: string, body: () => void): void {
    this.line(`${head} {`);
    this.scopes.push(new Map());
    body();
    this.scopes.pop();
    this.line("}");
  }

  /** Nested loops. What `used` holds that doesn't depend on them is computed first. */
  loops(vars: readonly Var[], used: readonly Expr[], body: () => void): void {
    const [v, ...inner] = vars;
    if (!v) return void body();
    for (const x of nodesOf(used, (node) => !this.canCompute(node))) if (this.canCompute(x)) this.value(x);
    // Only against a constant or a `let` can a compiler prove the loop finite, and leave out its own counter.
    const [counter, count] = [this.newName(), this.int(v.extent)];
    this.block(`for (var ${counter} = 0; ${counter} < ${count}; ${counter}++)`, () => {
      this.remember(v, counter);
      this.loops(inner, used, body);
    });
  }

  /** Like `value` for each, but reductions over the same variables go in step, so that each load is soon done with. */
  values(all: readonly Expr[]): string[] {
    const reductions = nodesOf(all, (x) => !this.known(x))
      .filter(isReduction)
      .filter((x) => this.canCompute(x))
      .sort((a, b) => a.id - b.id);
    for (const x of reductions)
      if (!this.known(x)) this.reduce(reductions.filter((y) => y.def.vars === x.def.vars && !this.known(y)));
    return all.map((x) => this.value(x));
  }

  value(x: Expr): string {
    const { def, args, type } = x;
    switch (def.kind) {
      case "const":
        return literal(def.value, type);
      case "name":
        return def.name;
      case "int":
        return this.int(def.value);
      case "host":
        return this.let(x, () => `bitcast<f32>(${this.shader.uniform(def.value)})`);
      case "load":
        return this.known(x) ?? this.remember(x, this.load(x as Load));
      case "reduce":
        if (!this.known(x)) this.reduce([x as Reduction]);
        return this.known(x) as string;
      case "check":
        if (!this.known(x)) this.line(`if (!${this.value(args[1])}) { ${this.shader.reject(def.problem)} }`);
        return this.remember(x, this.value(args[0]));
      case "op":
        return this.known(x) ?? this.remember(x, this.op(def.name, x));
    }
  }

  int(x: Int): string {
    if (typeof x === "number") return this.number(x);
    const sole = I.soleAtom(x);
    if (sole) return this.atom(sole);
    if (x.free.length === 0 && !x.indirect) return this.let(x, () => this.shader.uniform(x));
    // With the constant apart, neighbouring addresses share the rest.
    const offset = I.constantTerm(x);
    if (offset) return this.let(x, () => `${this.int(I.sub(x, offset))} + ${this.offset(offset)}`);
    const product = ({ coefficient, atoms }: I.Term) =>
      [...atoms.map((atom) => this.atom(atom)), ...(coefficient === 1 ? [] : [this.number(coefficient)])].join(" * ");
    return this.let(x, () => x.terms.map(product).join(" + "));
  }

  private number(x: number): string {
    const { shader } = this;
    return shader.surroundings.generic && Math.abs(x) > 4 ? shader.uniform(x) : literal(x | 0, "i32");
  }

  private offset(x: number): string {
    return this.shader.surroundings.shifts ? this.shader.uniform(x) : this.number(x);
  }

  private atom(atom: Atom): string {
    if (atom.kind === "value") return this.let(atom, () => this.value(atom.expr));
    if (atom.kind === "var") return this.known(atom) as string;
    if (!("a" in atom) || (atom.free.length === 0 && !atom.indirect))
      return this.let(atom, () => this.shader.uniform(I.ofAtom(atom)));
    return this.let(atom, () => {
      const [a, b, divides] = [this.int(atom.a), this.int(atom.b), atom.kind === "div"];
      if (atom.kind === "min" || atom.kind === "max") return `${atom.kind}(${a}, ${b})`;
      if (I.lowest(atom.a) < 0) return `${divides ? "floor_div_i32" : "remainder_i32"}(${a}, ${b})`;
      return `i32(u32(${a}) ${divides ? "/" : "%"} u32(${b}))`;
    });
  }

  private op(name: string, x: Expr): string {
    const { args } = x;
    if (name === "settled" && isLoad(args[0])) return this.value(args[0]);
    const [condition, read, fill] = args;
    if (isConditionalLoad(x) && !this.known(read) && !this.unrolling)
      return this.load(read as Load, { condition, fill });
    // WGSL rejects constant expressions that overflow or divide by zero, where a run would give inf.
    const deferred = name === "div" || args.every((arg) => arg.constant !== undefined);
    const operand = (arg: Expr) =>
      deferred && arg.constant !== undefined ? this.let(`constant ${arg.id}`, () => this.value(arg)) : this.value(arg);
    return this.let({}, () => applied(name, args[0].type, args.map(operand)));
  }

  /** A conditional load is a branch, not a select, so that nothing waits for it until its value is used. */
  private load({ def: { tensor, index }, type }: Load, only?: { condition: Expr; fill: Expr }): string {
    const address = this.shader.surroundings.layout.address(tensor, index);
    const aligned = asQuad(address);
    const at = aligned?.quad ?? address;
    const key = `${tensor.id} ${!aligned} ${I.keyOf(at)} ${only?.condition.id} ${only?.fill.id}`;
    const read = () =>
      `${this.shader.reader(tensor, !!aligned)}(${typeof at === "number" ? this.offset(at) : this.int(at)})`;
    if (only && !this.known(key)) {
      const [name, fill, condition, call] = [this.newName(), this.value(only.fill), this.value(only.condition), read()];
      this.line(`var ${name} = ${aligned ? `vec4(${fill})` : fill};`);
      this.line(`if (${condition}) { ${name} = ${call}; }`);
      this.remember(key, name);
    }
    const word = this.let(key, read) + (aligned ? `.${"xyzw"[aligned.lane]}` : "");
    return type === "bool" ? `(${word} != 0)` : word;
  }

  private reduce(group: readonly Reduction[]): void {
    if (!group.every(isUnrolled)) return void this.fold(group);
    const { vars } = group[0].def;
    const totals: Expr[] = [];
    this.unrolling++;
    for (const position of range(extentOf(vars) as number)) {
      const bound = substituter(bindFlat(vars, position));
      for (const [i, { def, args }] of group.entries()) {
        totals[i] = position ? merge(def.reducer, totals[i], bound(args[0])) : bound(args[0]);
        this.value(totals[i]);
      }
    }
    this.unrolling--;
    for (const [i, x] of group.entries()) this.remember(x, this.value(totals[i]));
  }

  private fold(group: readonly Reduction[]): void {
    const totals = group.map((x) => {
      const name = this.newName();
      this.line(`var ${name} = ${this.value(identity(x.def.reducer, x.type))};`);
      return name;
    });
    const bodies = group.map((x) => x.args[0]);
    this.loops(group[0].def.vars, bodies, () => {
      for (const [i, term] of this.values(bodies).entries())
        this.line(`${totals[i]} = ${applied(group[i].def.reducer, group[i].type, [totals[i], term])};`);
    });
    for (const [i, x] of group.entries()) this.remember(x, totals[i]);
  }

  private canCompute(x: Expr): boolean {
    return x.free.every((v) => this.known(v));
  }

  private known(key: unknown): string | undefined {
    return this.scopes.findLast((scope) => scope.has(key))?.get(key);
  }

  private remember(key: unknown, text: string): string {
    this.scopes[this.scopes.length - 1].set(key, text);
    return text;
  }

  private newName(): string {
    return `v${this.names++}`;
  }

  private let(key: unknown, define: () => string): string {
    const known = this.known(key);
    if (known) return known;
    const [definition, name] = [define(), this.newName()];
    this.line(`let ${name} = ${definition};`);
    return this.remember(key, name);
  }
}

export const merge = (reducer: Reducer, a: Expr, b: Expr): Expr => a.call(reducer, b);
