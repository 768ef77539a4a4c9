// What can be said of each tensor from its inputs alone, before anything is fused.
import type { Expr } from "../lower/expr.js";
import * as I from "../lower/int.js";
import { isLoad, isReduction, type Load, nodesOf, type Reduction, rewriter } from "../lower/rewrite.js";
import { expressionsOf, loadsIn, perSource, type Tensor, writesOf } from "../lower/tensor.js";
import type { Dependencies } from "./order.js";
import { isTiled } from "./roles.js";

const ONE_INSTRUCTION = new Set(
  "add sub mul neg lt le eq and or not select mask f32 i32 abs max min round floor wrap unpack_uint8 settled".split(
    " ",
  ),
);
const A_FEW_INSTRUCTIONS = new Set(
  "div quotient reciprocal exp sqrt inverseSqrt sigmoid round_half round_bfloat".split(" "),
);

/** A tanh GELU, written out, takes eight ops to come back to its input. */
const LONGEST_DETOUR = 12;

/** Roughly, instructions. Reading a second tensor as large as the result counts as much as a transcendental. */
function costOf(nodes: readonly Expr[], numel: number): number {
  const cost = (x: Expr): number => {
    if (isLoad(x)) return x.indirect.length > 0 || I.hint(x.def.tensor.numel) >= numel ? 8 : 2;
    if (x.def.kind === "op") return ONE_INSTRUCTION.has(x.def.name) ? 1 : A_FEW_INSTRUCTIONS.has(x.def.name) ? 8 : 32;
    return x.def.kind === "check" ? 2 : 0;
  };
  const costs = nodes.map(cost);
  const oneRead = Math.max(0, ...costs.filter((_, i) => isLoad(nodes[i])));
  return costs.reduce((sum, each) => sum + each, 0) - oneRead;
}

/** What a tensor's own rule shows. Passes replace few rules, so each is looked at once. */
const ruleOf = perSource((tensor) => {
  const { source } = tensor;
  const writes = writesOf(tensor);
  const nodes = nodesOf(writes.flatMap(expressionsOf));
  const reductions = nodes.filter(isReduction);
  const varies =
    tensor.shape.some(I.usesUnknowns) ||
    [...writes, ...reductions.map((each) => each.def)].some(({ vars }) => vars.some((v) => I.usesUnknowns(v.extent))) ||
    writes.some((each) => each.index.some(I.usesUnknowns)) ||
    nodes.some((x) => x.def.kind === "host" || x.ints.some(I.usesUnknowns));
  return {
    reductions,
    varies,
    tiled: source.kind === "computed" && reductions.some((each) => isTiled(source.vars, each)),
    cost: costOf(nodes, I.hint(tensor.numel)),
    nodes: nodes.length,
    checks: nodes.some((x) => x.checks),
  };
});

const mayInline = ({ source }: Tensor): boolean => source.kind === "computed" && !source.keep;

/**
 * For each tensor, those of its size that feed it alone: directly, or by pointwise paths that first meet in it, as
 * x does in `x * sigmoid(x)`.
 */
function soleFeeders(tensors: readonly Tensor[], users: Dependencies["users"]): Map<Tensor, Tensor[]> {
  const positions = new Map(tensors.map((x, i) => [x, i]));
  const [sinks, feeders] = [new Map<Tensor, Tensor>(), new Map<Tensor, Tensor[]>()];
  const meet = (a?: Tensor, b?: Tensor): Tensor | undefined => {
    for (let step = 0; a && b && a !== b && step < LONGEST_DETOUR; step++) {
      if ((positions.get(a) ?? 0) > (positions.get(b) ?? 0)) [a, b] = [b, a];
      a = ruleOf(a).reductions.length === 0 ? sinks.get(a) : undefined;
    }
    return a === b ? a : undefined;
  };
  for (const x of tensors.toReversed()) {
    const [first, ...others] = users.get(x) ?? [];
    const sink = others.reduce(meet, first);
    if (!sink || !mayInline(x) || I.hint(sink.numel) !== I.hint(x.numel)) continue;
    sinks.set(x, sink);
    feeders.set(sink, [...(feeders.get(sink) ?? []), x]);
  }
  return feeders;
}

export interface Property {
  /** It depends on the file's constants alone, so it can be computed once, at load. */
  constant: boolean;
  /** The reductions in its own rule. */
  reductions: Reduction[];
  /** Whether it is a reduction or an epilogue of one: storing it then costs no dispatch of its own. */
  ends?: "tiled" | "rows";
  /** What its own rule costs, and that with the inputs which only it uses. */
  cost: number;
  chainCost: number;
  nodes: number;
  checks: boolean;
  /** The packed weight that it is a wider form of. */
  packed?: Tensor;
  /** If it is a norm or a softmax, or an epilogue of one: a read of one of its rows' statistics, at its own index. */
  statistic?: Load;
}

export class Properties {
  private readonly table = new Map<Tensor, Property>();

  constructor({ tensors, inputs, users }: Dependencies, perRun: ReadonlySet<Tensor>) {
    const feeders = soleFeeders(tensors, users);
    for (const tensor of tensors) {
      const all = inputs.get(tensor) ?? [];
      const own = all.filter((input) => users.get(input)?.length === 1);
      const property = this.describe(tensor, all, own, feeders.get(tensor) ?? []);
      property.constant &&= !perRun.has(tensor);
      this.table.set(tensor, property);
    }
  }

  of(tensor: Tensor): Property {
    return this.table.get(tensor) as Property;
  }

  /** Whether it is a wider form of a packed weight, which kernels should unpack as they read. */
  unpacks(tensor: Tensor): boolean {
    if (!this.table.has(tensor)) return false;
    const { packed, constant } = this.of(tensor);
    return constant && tensor.source.kind === "computed" && !tensor.source.keep && tensor.rank > 1 && !!packed;
  }

  /** A function that writes out how an expression unpacks its weights. */
  unpacker(): (x: Expr) => Expr {
    return rewriter((x, rebuild) =>
      isLoad(x) && this.unpacks(x.def.tensor) ? rebuild(x.def.tensor.expand(x.def.index)) : undefined,
    );
  }

  /** A lone statistic doesn't count: stored apart, it costs the same dispatch as its norm would, and less traffic. */
  private statisticOf(tensor: Tensor, chained: readonly Tensor[]): Load | undefined {
    const [reads, numel] = [loadsIn(tensor), I.hint(tensor.numel)];
    const own = reads.filter(({ def: { tensor: x } }) => this.of(x).ends === "rows" && I.hint(x.numel) < numel);
    if (new Set(own.map(({ def }) => def.tensor)).size > 1) return own[0];
    for (const { def } of reads) {
      const { statistic } = this.of(def.tensor);
      if (statistic && chained.includes(def.tensor) && I.hint(def.tensor.numel) === numel)
        return def.tensor.expand(def.index, statistic) as Load;
    }
    return undefined;
  }

  private describe(
    tensor: Tensor,
    inputs: readonly Tensor[],
    ownInputs: readonly Tensor[],
    feeders: readonly Tensor[],
  ): Property {
    const { source } = tensor;
    const numel = I.hint(tensor.numel);
    const { reductions, varies, tiled, cost, nodes, checks } = ruleOf(tensor);
    const fixed = source.kind !== "input" && source.kind !== "state" && !varies;

    const chained = ownInputs.filter(mayInline);
    const before = feeders.map((input) => this.of(input).ends);
    const packed = inputs.map((input) => this.of(input).packed).find((each) => each && 2 * I.hint(each.numel) >= numel);
    const inner = chained.map((input) => this.of(input)).filter((input) => !input.ends && !input.constant);
    return {
      constant: fixed && inputs.every((input) => this.of(input).constant),
      reductions,
      ends:
        reductions.length > 0
          ? tiled
            ? "tiled"
            : "rows"
          : before.includes("tiled")
            ? "tiled"
            : before.find((each) => each),
      cost,
      chainCost: inner.reduce((sum, input) => sum + input.chainCost, cost),
      nodes,
      checks,
      statistic: source.kind === "computed" && reductions.length === 0 ? this.statisticOf(tensor, chained) : undefined,
      packed: source.kind === "computed" && source.unpacks ? tensor : reductions.length === 0 ? packed : undefined,
    };
  }
}
