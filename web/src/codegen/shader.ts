// One shader in the making. Its bindings and uniforms follow from what its generated functions turn out to use.
import type { Step } from "../fuse/inline.js";
import type { Layout } from "../fuse/layout.js";
import type { HostFloat } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import { range, type Tensor } from "../lower/tensor.js";
import { Emitter } from "./emit.js";
import type { Profile } from "./profiles.js";
import { type Constants, unroll, withLibrary } from "./template.js";

export const BINDING = { target: 0, uniforms: 1, status: 2, firstRead: 3 };

export interface Kernel {
  name: string;
  code: string;
  target: Tensor;
  reads: Tensor[];
  uniforms: (Int | HostFloat)[];
  /** Whether it may write the status word. */
  checks: boolean;
  groups: Int;
}

export interface Surroundings {
  layout: Layout;
  profile: Profile;
  /** The status that stands for a problem. */
  statusOf(problem: string): number;
  /** Sizes become uniforms, so that kernels which run only once can share a pipeline. */
  generic: boolean;
  /** The constant part of each index becomes a uniform, so that the steps of a recurrence share a pipeline. */
  shifts?: boolean;
}

export const wordType = (tensor: Tensor): "f32" | "i32" => (tensor.type === "f32" ? "f32" : "i32");

export class Shader {
  readonly directives: string[] = [];
  private readonly reads = new Map<Tensor, { number: number; quads: boolean }>();
  private readonly uniforms: (Int | HostFloat)[] = [];
  private readonly parts: string[] = [];
  private readonly constants: Constants = {};
  private writesWords = false;
  private checks = false;

  constructor(
    readonly step: Step,
    readonly surroundings: Surroundings,
  ) {}

  /** The name of the function that reads a word of `tensor`, or four aligned ones. */
  reader(tensor: Tensor, quad: boolean): string {
    const read = this.reads.get(tensor) ?? { number: this.reads.size, quads: false };
    read.quads ||= quad;
    this.reads.set(tensor, read);
    return `${quad ? "quad" : "word"}${read.number}`;
  }

  writer(quad: boolean): string {
    this.writesWords ||= !quad;
    return quad ? "put_quad" : "put_word";
  }

  uniform(value: Int | HostFloat): string {
    const known = typeof value === "number" ? -1 : this.uniforms.indexOf(value);
    const slot = known < 0 ? this.uniforms.push(value) - 1 : known;
    return `sizes[${slot >> 2}][${slot & 3}]`;
  }

  /** A statement that rejects the run. */
  reject(problem: string): string {
    this.checks = true;
    return `atomicMax(&status, ${this.surroundings.statusOf(`${this.step.checkedBy.join(" or ")}: ${problem}`)}u);`;
  }

  /** Adds a function whose first parameters are loop variables. `body` gives what it returns, if anything. */
  define(signature: string, vars: readonly Var[], body: (emitter: Emitter) => string | undefined): void {
    const names = [...signature.matchAll(/(\w+):/g)].map((match) => match[1]);
    const emitter = new Emitter(this, new Map(vars.map((v, i) => [v, names[i]])));
    const result = body(emitter);
    if (result) emitter.line(`return ${result};`);
    this.parts.push(`fn ${signature} {\n${emitter.text}}\n`);
  }

  /** Adds functions that give sizes, which may be uniforms. */
  sizes(sizes: Record<string, Int>): void {
    for (const [name, size] of Object.entries(sizes))
      this.define(`${name}() -> i32`, [], (emitter) => emitter.int(size));
  }

  include(template: string, constants: Constants = {}): void {
    this.parts.push(unroll(template, Object.assign(this.constants, constants)));
  }

  finish(name: string, groups: Int): Kernel {
    const constants = Object.entries(this.constants).map(([key, value]) => `const ${key} = ${value};`);
    const body = withLibrary(this.parts.join("\n"));
    const zero = body.includes("uniform_zero()") ? [`fn uniform_zero() -> i32 { return ${this.uniform(0)}; }`] : [];
    const code = [...this.directives, ...this.bindings(), ...zero, ...constants, "", body].join("\n");
    const { uniforms, checks } = this;
    return { name, code, target: this.step.target, reads: [...this.reads.keys()], uniforms, checks, groups };
  }

  private bindings(): string[] {
    const bind = (binding: number, declaration: string) => `@group(0) @binding(${binding}) var${declaration};`;
    const lines = this.targetAccess().with(0, bind(BINDING.target, `<storage, read_write> ${this.targetAccess()[0]}`));
    const vectors = Math.ceil(this.uniforms.length / 4);
    if (vectors) lines.push(bind(BINDING.uniforms, `<uniform> sizes: array<vec4i, ${vectors}>`));
    if (this.checks) lines.push(bind(BINDING.status, "<storage, read_write> status: atomic<u32>"));
    for (const [tensor, { number, quads }] of this.reads) {
      const [type, name] = [wordType(tensor), `input${number}`];
      lines.push(bind(BINDING.firstRead + number, `<storage> ${name}: array<${quads ? `vec4<${type}>` : type}>`));
      lines.push(`fn word${number}(at: i32) -> ${type} { return ${name}${quads ? "[at >> 2][at & 3]" : "[at]"}; }`);
      if (quads) lines.push(`fn quad${number}(at: i32) -> vec4<${type}> { return ${name}[at]; }`);
    }
    return lines;
  }

  /** The target's declaration, and then the functions that write it. */
  private targetAccess(): string[] {
    const type = wordType(this.step.target);
    const putQuad = (body: string) => `fn put_quad(at: i32, x: vec4<${type}>) { ${body} }`;
    if (this.step.combine) return ["result: array<atomic<u32>>"];
    if (!this.writesWords) return [`result: array<vec4<${type}>>`, putQuad("result[at] = x;")];
    const eachWord = range(4).map((i) => `result[4 * at + ${i}] = x[${i}];`);
    return [
      `result: array<${type}>`,
      putQuad(eachWord.join(" ")),
      `fn put_word(at: i32, x: ${type}) { result[at] = x; }`,
    ];
  }
}
