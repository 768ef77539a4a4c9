// From a trace's lazy tensors to a list of dispatches.
import { load } from "../lower/expr.js";
import { loadsOf } from "../lower/rewrite.js";
import { expressionsOf, range, Tensor, write } from "../lower/tensor.js";
import { recoverAttention } from "./attention.js";
import { inlineInto, type Limits, type Step } from "./inline.js";
import { shareBuffers } from "./inplace.js";
import { joinLinears } from "./join.js";
import { Layout, repackWeights } from "./layout.js";
import { narrowToReads } from "./narrow.js";
import { dependenciesOf } from "./order.js";
import { Properties } from "./properties.js";

export interface Schedule {
  /** Computed once, from constants. */
  atLoad: Step[];
  perRun: Step[];
  /** Row-major copies of the tensors that were asked for. */
  outputs: Tensor[];
  layout: Layout;
  /** The tensor whose buffer holds `x`: itself, unless `x` was made in place. */
  owner(x: Tensor): Tensor;
}

export const readsOf = (step: Step): Tensor[] => [...new Set(loadsOf(...expressionsOf(step)).map((x) => x.def.tensor))];

const copyOf = (base: Tensor): Tensor => new Tensor(base.shape, base.dtype, { kind: "written", base, writes: [] });

/** Simplification may have removed a tensor's last reader. */
function withoutUnread(steps: readonly Step[], roots: readonly Tensor[]): Step[] {
  const needed = new Set(roots);
  const isNeeded = (step: Step): boolean => {
    if (needed.has(step.target)) for (const read of readsOf(step)) needed.add(read);
    return needed.has(step.target);
  };
  return steps.toReversed().filter(isNeeded).reverse();
}

export function fuse(results: readonly Tensor[], updates: ReadonlyMap<Tensor, Tensor>, limits: Limits): Schedule {
  const outputs = results.map(copyOf);
  const nextStates = new Map([...updates].map(([state, value]) => [state, copyOf(value)]));
  const roots = [...outputs, ...nextStates.values()];
  const analyse = () => {
    const dependencies = dependenciesOf([...roots, ...updates.keys()]);
    return { ...dependencies, properties: new Properties(dependencies, new Set(roots)) };
  };

  const traced = analyse();
  recoverAttention(traced.tensors);
  joinLinears(traced, traced.properties);
  const joined = analyse();
  const cut = narrowToReads(joined.tensors, joined.properties) ? analyse() : joined;
  const orders = repackWeights(cut.tensors, cut.properties);
  const final = analyse();
  for (const output of outputs) orders.set(output, range(output.rank));
  for (const [{ source, rank }, next] of nextStates)
    orders.set(next, ("order" in source && source.order) || range(rank));
  const layout = new Layout(final.tensors, orders);

  const steps = withoutUnread(inlineInto(roots, final, final.properties, limits), roots);
  // State is overwritten last, when nothing needs its old contents.
  for (const [target, next] of nextStates)
    steps.push({
      ...write(target.shape, (index) => ({ index, value: load(next, index) })),
      target,
      copiesBase: true,
      origins: [],
      checkedBy: [],
    });
  const isConstant = (step: Step) => final.properties.of(step.target).constant;
  const perRun = steps.filter((step) => !isConstant(step));
  const isWeight = (x: Tensor) => final.properties.of(x).constant;
  const { kept, owner } = shareBuffers(perRun, { outputs, nextStates, layout, isWeight, readsOf });
  return { atLoad: steps.filter(isConstant), perRun: kept, outputs, layout, owner };
}
