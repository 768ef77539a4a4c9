// A tensor is a shape, a dtype and a rule for the element at an index. Nothing here decides what is stored.
import { BYTES_PER_ELEMENT, type Data, type DType } from "../graph/graph.js";
import { typeOf } from "./dtypes.js";
import { constant, type Expr, load, newIndex, type Type, valuesIn } from "./expr.js";
import type { Int, Var } from "./int.js";
import * as I from "./int.js";
import { nextId } from "./intern.js";
import { bind, isLoad, loadsOf, substitute } from "./rewrite.js";

/** For every value of `vars`, puts `value` at `index`. */
export interface Write {
  vars: readonly Var[];
  index: readonly Int[];
  value: Expr;
  /** Writes only where this is true. */
  when?: Expr;
  /** Merges with what is there already, in any order: a sum, a product or an extreme of the two. */
  combine?: (old: Expr, value: Expr) => Expr;
}

export interface Hints {
  /** The dimensions, outermost first, if it is stored. By default they follow what it is computed from. */
  order?: readonly number[];
  /** Always store it. */
  keep?: boolean;
  /** The same elements as separate writes, for when it is stored. */
  pieces?: readonly Write[];
  /** It reads a weight that is packed or split. Kernels do that as they go, so that the weight is stored once. */
  unpacks?: boolean;
  /** It is the softmax of `scores` along `dim`. */
  softmax?: { scores: Tensor; dim: number };
  /** It is all that is read of `whole`, from the index `start` on. */
  slice?: { whole: Tensor; start: readonly Int[] };
}

export type Computed = { kind: "computed"; vars: readonly Var[]; index: readonly Int[]; value: Expr } & Hints;

export type Source =
  | { kind: "input"; position: number }
  | { kind: "constant"; data: Data; order?: readonly number[] }
  | { kind: "state"; name: string; data?: Data; order?: readonly number[] }
  | Computed
  /** `base` (or, without one, nothing in particular) with some elements overwritten. */
  | { kind: "written"; base?: Tensor; writes: readonly Write[] };

/** The call that a tensor comes from. */
export interface Origin {
  op: string;
  instruction: number;
}

let currentOrigin: Origin | undefined;

export function withOrigin<T>(origin: Origin | undefined, lower: () => T): T {
  currentOrigin = origin;
  try {
    return lower();
  } finally {
    currentOrigin = undefined;
  }
}

export class Tensor {
  readonly id = nextId();
  readonly origin = currentOrigin;
  /** Whether it is its call's first result, rather than a step on the way. */
  isResult = false;
  readonly numel: Int;
  readonly type: Type;

  constructor(
    readonly shape: readonly Int[],
    readonly dtype: DType,
    public source: Source,
  ) {
    this.numel = I.product(shape);
    this.type = typeOf(dtype);
  }

  get rank(): number {
    return this.shape.length;
  }

  /** The bytes that it takes in a file, in the run being compiled. */
  get bytes(): number {
    return I.hint(this.numel) * BYTES_PER_ELEMENT[this.dtype];
  }

  at(index: readonly Int[]): Expr {
    if (index.length !== this.rank) throw new RangeError(`a tensor has rank ${this.rank}, not ${index.length}`);
    if (this.numel === 0) return constant(0, this.type);
    const { source } = this;
    if (source.kind === "computed" && !source.keep && isFree(source.value)) return this.expand(index);
    return load(
      this,
      index.map((i, d) => (this.shape[d] === 1 ? 0 : i)),
    );
  }

  /** The element at `index` of a computed tensor, in terms of the tensors that it is computed from, or a `part` of it. */
  expand(index: readonly Int[], part?: Expr): Expr {
    const { vars, value } = this.source as Computed;
    const varying = index.filter((_, d) => this.shape[d] !== 1);
    return substitute(part ?? value, bind(vars, varying));
  }
}

/** Views, fills and ranges cost nothing to repeat, so their users see straight through them. */
function isFree(value: Expr): boolean {
  if (isLoad(value)) return value.indirect.length === 0;
  return value.args.length === 0 && value.indirect.length === 0;
}

/** Views that don't cancel nest their divisions, and the work of simplifying doubles with each. */
const DEEPEST_INDEX = 8;

export const isTangled = (x: Expr): boolean => isLoad(x) && x.def.index.some((i) => I.nesting(i) > DEEPEST_INDEX);

/** The tensor whose element at each index is `element(index)`, converted to the dtype's type. */
export function compute(shape: readonly Int[], dtype: DType, element: (index: Int[]) => Expr, hints?: Hints): Tensor {
  const { index, vars } = newIndex(shape);
  const value = shape.includes(0) ? constant(0, typeOf(dtype)) : element(index).to(typeOf(dtype));
  return new Tensor(shape, dtype, {
    kind: "computed",
    vars,
    index,
    value,
    ...hints,
    ...(isTangled(value) && { keep: true }),
  });
}

/** The same elements, certain to be in memory: for what must not be computed twice. */
export function stored(x: Tensor, order?: readonly number[]): Tensor {
  return compute(x.shape, x.dtype, (index) => x.at(index), { keep: true, order });
}

/** One write for every index in `domain`. */
export function write(domain: readonly Int[], each: (index: Int[]) => Omit<Write, "vars">): Write {
  const { index, vars } = newIndex(domain);
  return { vars, ...each(index) };
}

/** `base` after the writes, in order. It is updated in place where nothing needs its old contents. */
export function overwrite(base: Tensor, ...writes: Write[]): Tensor {
  const real = writes.filter((each) => !each.vars.some((v) => v.extent === 0));
  if (real.length === 0 || base.numel === 0) return base;
  const typed = real.map((each) => ({ ...each, value: each.value.to(base.type) }));
  return new Tensor(base.shape, base.dtype, { kind: "written", base, writes: typed });
}

/** The expressions that a write evaluates. */
export const expressionsOf = ({ index, value, when }: Write): Expr[] => [
  value,
  ...(when ? [when] : []),
  ...valuesIn(index),
];

export const writesOf = ({ source }: Tensor): readonly Write[] =>
  source.kind === "computed" ? [source] : source.kind === "written" ? source.writes : [];

/** `describe`, remembered until the tensor is given another source. */
export function perSource<T>(describe: (x: Tensor) => T): (x: Tensor) => T {
  const known = new WeakMap<Source, T>();
  return (x) => known.get(x.source) ?? (known.set(x.source, describe(x)).get(x.source) as T);
}

export const loadsIn = perSource((x) => loadsOf(...writesOf(x).flatMap(expressionsOf)));

/** The tensors that `x` is made from. */
export const inputsOf = perSource((x): Tensor[] => {
  const base = x.source.kind === "written" && x.source.base ? [x.source.base] : [];
  return [...new Set([...base, ...loadsIn(x).map((each) => each.def.tensor)])];
});

export const range = (length: number): number[] => Array.from({ length }, (_, i) => i);
