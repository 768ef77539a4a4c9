// Recovers attention from its decomposition: a product, anything pointwise, a softmax, and another product.
import { type Expr, op, reduceOver } from "../lower/expr.js";
import type { Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { isLoad, isReduction, type Load, loadsOf, type Reduction, rewriter, substitute } from "../lower/rewrite.js";
import type { Computed, Tensor } from "../lower/tensor.js";
import { dotOf, rolesOf, sidesOf } from "./roles.js";

/** How many ops may stand between the products and the softmax. */
const REACH = 12;
/** The kernel keeps a query and its result in workgroup memory and registers. */
const MOST_FEATURES = 256;

const computed = (x: Tensor): Computed | undefined => (x.source.kind === "computed" ? x.source : undefined);

/** Looks through casts and the guard for fully masked rows to the softmax that gives these weights. */
function findSoftmax(weights: Expr): { softmax: Load; guard?: Expr } | undefined {
  let guard: Expr | undefined;
  let x = weights;
  for (let step = 0; step < REACH; step++) {
    const source = isLoad(x) ? computed(x.def.tensor) : undefined;
    if (isLoad(x) && source?.softmax) return { softmax: x, guard };
    if (isLoad(x) && source) x = x.def.tensor.expand(x.def.index);
    else if (x.is("round_half") || x.is("round_bfloat")) x = x.args[0];
    else if (x.is("select") && !guard && x.args[1].constant === 0) [guard, , x] = x.args;
    else break;
  }
  return undefined;
}

/** Whether `guard` says that `score` is -inf at every `position`. */
function meansAllMasked(guard: Expr, score: Expr, position: Var): boolean {
  const expandLogic = rewriter((x, rebuild) =>
    isLoad(x) && x.type !== "f32" && computed(x.def.tensor) ? rebuild(x.def.tensor.expand(x.def.index)) : undefined,
  );
  const condition = expandLogic(guard);
  const count = condition.args[0]?.args[1];
  if (!count || !isReduction(count) || count.def.reducer !== "max" || condition !== count.gt(0).not()) return false;
  const [scanned, another] = count.def.vars;
  if (another || scanned.extent !== position.extent) return false;
  return substitute(count.args[0], new Map([[scanned, I.ofAtom(position)]])) === score.ne(-Infinity).to("i32");
}

/** The tensors from `x` back to a product of the same size. */
function pathToProduct(x: Tensor, numel: number, reach: number): Tensor[] | undefined {
  const source = computed(x);
  if (!source || source.keep || reach === 0 || I.hint(x.numel) !== numel) return undefined;
  if (isReduction(source.value)) return sidesOf(source.value) ? [x] : undefined;
  for (const input of new Set(loadsOf(source.value).map((load) => load.def.tensor))) {
    const path = pathToProduct(input, numel, reach - 1);
    if (path) return [x, ...path];
  }
  return undefined;
}

/** A factor's constant scale, if it has one, and the rest. */
function splitScale(x: Expr): [rest: Expr, scale: number] {
  const value = isLoad(x) && computed(x.def.tensor)?.value.is("mul") ? x.def.tensor.expand(x.def.index) : x;
  const scale = value.is("mul") ? value.args[1].constant : undefined;
  return scale && Math.abs(Math.log2(Math.abs(scale))) < 8 ? [value.args[0], scale] : [x, 1];
}

/** Exports scale queries and keys. Once for each score is cheaper than at each of their reads. */
function scaledAfter(dot: Reduction): Expr {
  const [[query, a], [key, b]] = dot.args[0].args.map(splitScale);
  return reduceOver("add", dot.def.vars, query.mul(key)).mul(a * b);
}

function asAttention({ value: sum, vars }: Computed): Expr | undefined {
  const [weights, value] = sidesOf(sum) ?? [];
  const found = weights && isReduction(sum) && sum.def.vars.length === 1 ? findSoftmax(weights) : undefined;
  if (!found || !isReduction(sum)) return undefined;
  const [position] = sum.def.vars;
  const { tensor, index } = found.softmax.def;
  const { scores, dim } = (tensor.source as Computed).softmax as NonNullable<Computed["softmax"]>;
  const alongKeys = index.every((i, d) => (d === dim ? I.soleAtom(i) === position : !I.freeVars(i).includes(position)));
  if (!alongKeys || position.extent !== scores.shape[dim]) return undefined;

  const stored = scores.at(index);
  if (!isLoad(stored) || (found.guard && !meansAllMasked(found.guard, stored, position))) return undefined;
  const path = pathToProduct(stored.def.tensor, I.hint(scores.numel), REACH) ?? [];
  const score = rewriter((x, rebuild) => {
    if (isReduction(x) && sidesOf(x)) return scaledAfter(x);
    return isLoad(x) && path.includes(x.def.tensor) ? rebuild(x.def.tensor.expand(x.def.index)) : undefined;
  })(stored);
  const dot = dotOf(score, position)?.dot;
  const attention = reduceOver(found.guard ? "attendOrZero" : "attend", [position], op("weigh", "f32", [score, value]));
  if (!dot || !isReduction(attention)) return undefined;
  const fits = (each: readonly Var[]) => {
    const size = I.product(each.map((v) => v.extent));
    return typeof size === "number" && size <= MOST_FEATURES;
  };
  return fits(dot.def.vars) && fits(rolesOf(vars, attention).right) ? attention : undefined;
}

export function recoverAttention(tensors: readonly Tensor[]): void {
  for (const tensor of tensors) {
    const source = computed(tensor);
    const value = source && asAttention(source);
    if (source && value) tensor.source = { ...source, value };
  }
}
