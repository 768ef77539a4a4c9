// Joins linears that read the same input, such as an attention's three projections, into one wider product.

import { joinPieces } from "../lower/cat.js";
import { type Expr, fold, load, named } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { filled, floats } from "../lower/pointwise.js";
import { bind, isLoad, isReduction, type Load, loadsOf, rewriter, substitute } from "../lower/rewrite.js";
import { compute, range, Tensor, withOrigin } from "../lower/tensor.js";
import { narrow } from "../lower/views.js";
import type { Dependencies } from "./order.js";
import type { Properties } from "./properties.js";
import { sidesOf } from "./roles.js";

const MOST_BYTES = 64 << 20;

interface Linear {
  tensor: Tensor;
  /** The factors, over variables that all linears of one shape share. */
  input: Expr;
  weight: Expr;
  rows: Var[];
  column: Var;
  inner: Var;
  /** The constants that the weight is read or unpacked from, each with the dimension that follows the column. */
  parts: { read: Load; dim: number }[];
}

function describe(
  tensor: Tensor,
  sharedVar: (name: string, extent: Int) => Var,
  properties: Properties,
): Linear | undefined {
  const { source } = tensor;
  if (source.kind !== "computed" || !isReduction(source.value) || source.value.def.reducer !== "add") return undefined;
  const [sides, width] = [sidesOf(source.value), tensor.shape[tensor.rank - 1]];
  if (!sides || source.value.def.vars.length !== 1 || typeof width !== "number" || width % 4 !== 0) return undefined;
  const rows = source.vars.slice(0, -1).map((v, d) => sharedVar(`row${d}`, v.extent));
  const [column, inner] = [sharedVar("column", 2 ** 30), sharedVar("inner", source.value.def.vars[0].extent)];
  const renamed = bind([...source.vars, ...source.value.def.vars], [...rows, column, inner].map(I.ofAtom));
  const [input, weight] = [sides[0], properties.unpacker()(sides[1])].map((side) => substitute(side, renamed));
  const parts = loadsOf(weight).map((read) => ({ read, dim: read.def.index.indexOf(I.ofAtom(column)) }));
  const byColumn = ({ read, dim }: Linear["parts"][0]) =>
    read.def.tensor.source.kind === "constant" &&
    read.def.tensor.shape[dim] === width &&
    read.def.index.filter((i) => I.freeVars(i).includes(column)).length === 1;
  const separate = !input.free.includes(column) && !weight.free.some((v) => rows.includes(v));
  return separate && parts.length > 0 && parts.every(byColumn)
    ? { tensor, input, weight, rows, column, inner, parts }
    : undefined;
}

/** Equal for linears that differ only in their constants and their width. */
function keyOf({ tensor, input, weight, parts }: Linear): string {
  const placeholder = ({ read: { def, type }, dim }: Linear["parts"][0], p: number) =>
    named(`${p} ${def.tensor.dtype} ${def.tensor.shape.with(dim, 0)} ${def.index.map(I.keyOf)}`, type);
  const outline = rewriter((x) => parts.map(placeholder)[parts.findIndex((part) => part.read === x)])(weight);
  return `${tensor.shape.slice(0, -1).map(I.keyOf)} ${input.id} ${outline.id}`;
}

/** The only user of a linear, if that adds a constant to each column. */
function biasedBy({ tensor }: Linear, { users }: Dependencies, properties: Properties) {
  const [user, another] = users.get(tensor) ?? [];
  if (another || user?.source.kind !== "computed" || !user.source.value.is("add")) return undefined;
  const [sum, bias] = user.source.value.args;
  if (!isLoad(sum) || !isLoad(bias) || sum.def.tensor !== tensor || !properties.of(bias.def.tensor).constant)
    return undefined;
  const byColumn = bias.def.tensor.rank === 1 && bias.def.index[0] === sum.def.index.at(-1);
  return byColumn && bias.def.tensor.numel === tensor.shape.at(-1)
    ? { user, source: user.source, sum, bias: bias.def.tensor }
    : undefined;
}

function join(group: readonly Linear[], dependencies: Dependencies, properties: Properties): void {
  const [{ tensor, input, weight, rows, column, inner, parts }] = group;
  const joinedParts = parts.map(({ read, dim }, p) => {
    const { shape, pieces } = joinPieces(
      group.map((each) => each.parts[p].read.def.tensor),
      dim,
    );
    return load(new Tensor(shape, read.def.tensor.dtype, { kind: "written", writes: pieces }), read.def.index);
  });
  const joinedWeight = rewriter((x) => joinedParts[parts.findIndex((part) => part.read === x)])(weight);
  const widths = group.map((each) => each.tensor.shape[tensor.rank - 1]);
  const shape = tensor.shape.with(-1, I.add(...widths));
  const element = (index: Int[]): Expr =>
    fold("add", [inner.extent], ([k]) => {
      const varying = index.filter((_, d) => shape[d] !== 1);
      return substitute(input.mul(joinedWeight), bind([...rows, column, inner], [...varying, k]));
    });
  const joined = compute(shape, tensor.dtype, element, { order: range(tensor.rank) });
  const biased = group.map((each) => biasedBy(each, dependencies, properties));
  const biases = biased.map((each, g) => each?.bias ?? filled([widths[g]], "float32", 0));
  const bias = new Tensor(shape.slice(-1), "float32", { kind: "written", writes: joinPieces(biases, 0).pieces });
  const result = biased.some((each) => each) ? floats([joined, bias], (sum, each) => sum.add(each)) : joined;
  for (const [g, each] of group.entries()) {
    const [own, withBias] = [narrow(result, tensor.rank - 1, I.add(...widths.slice(0, g)), widths[g]), biased[g]];
    if (withBias) withBias.user.source = { ...withBias.source, value: own.at(withBias.sum.def.index) };
    else each.tensor.source = own.source;
  }
}

export function joinLinears(dependencies: Dependencies, properties: Properties): void {
  const vars = new Map<string, Var>();
  const sharedVar = (name: string, extent: Int): Var => {
    const key = `${name} ${I.keyOf(extent)}`;
    return vars.get(key) ?? (vars.set(key, I.newVar(extent)).get(key) as Var);
  };
  const groups = new Map<string, Linear[]>();
  for (const tensor of dependencies.tensors) {
    const linear = describe(tensor, sharedVar, properties);
    if (linear) groups.set(keyOf(linear), [...(groups.get(keyOf(linear)) ?? []), linear]);
  }
  for (const group of groups.values()) {
    const bytes = group.flatMap((each) => each.parts).reduce((sum, part) => sum + part.read.def.tensor.bytes, 0);
    if (group.length > 1 && bytes <= MOST_BYTES)
      withOrigin(group[0].tensor.origin, () => join(group, dependencies, properties));
  }
}
