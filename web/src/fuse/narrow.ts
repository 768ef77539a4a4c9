// Cuts a tensor down to the one slice that is read. A classifier reads one token of its last layer, and so does a
// language model: the cut passes back through everything that works row by row.
import { load } from "../lower/expr.js";
import type { Int } from "../lower/int.js";
import * as I from "../lower/int.js";
import { intOf, isLoad, type Load, rewriter } from "../lower/rewrite.js";
import { type Computed, compute, inputsOf, loadsIn, type Tensor, withOrigin } from "../lower/tensor.js";
import type { Properties } from "./properties.js";

const isPlain = ({ source }: Tensor): boolean => source.kind === "computed" && !source.pieces;

/** The position along `dim` that all reads share. It must exist, since a masked read may lie outside. */
function onlyPosition({ shape }: Tensor, dim: number, reads: readonly Load[]): Int | undefined {
  const at = reads[0].def.index[dim];
  if (shape[dim] === 1 || I.freeVars(at).length > 0 || I.isIndirect(at)) return undefined;
  const exists = at === I.sub(shape[dim], 1) || (I.lowest(at) >= 0 && I.highest(at) < I.lowest(shape[dim]));
  return exists && reads.every((read) => read.def.index[dim] === at) ? at : undefined;
}

/** Points `readers` at the slice of `x` that they read, and gives it, if that is less than the whole. */
function narrowed(x: Tensor, readers: readonly Tensor[]): Tensor | undefined {
  const { keep, order } = x.source as Computed;
  if (keep || readers.length === 0 || !readers.every(isPlain)) return undefined;
  const reads = readers.flatMap(loadsIn).filter((read) => read.def.tensor === x);
  const fixed = x.shape.map((_, dim) => onlyPosition(x, dim, reads));
  if (fixed.every((at) => at === undefined)) return undefined;

  const shape = x.shape.map((size, dim) => (fixed[dim] === undefined ? size : 1));
  const element = (index: Int[]) => x.expand(index.map((i, dim) => fixed[dim] ?? i));
  const hints = { order, slice: { whole: x, start: fixed.map((at) => at ?? 0) } };
  const slice = withOrigin(x.origin, () => compute(shape, x.dtype, element, hints));
  const redirect = rewriter((node, rebuild) => {
    if (!isLoad(node) || node.def.tensor !== x) return undefined;
    const moved = (i: Int, dim: number) => (shape[dim] === 1 ? 0 : I.isIndirect(i) ? intOf(rebuild, i) : i);
    return load(slice, node.def.index.map(moved));
  });
  for (const reader of readers) {
    const source = reader.source as Computed;
    reader.source = { ...source, value: redirect(source.value) };
  }
  return slice;
}

/** Tells whether anything was cut. */
export function narrowToReads(tensors: readonly Tensor[], properties: Properties): boolean {
  const readers = new Map(tensors.map((x): [Tensor, Tensor[]] => [x, []]));
  let changed = false;
  for (const x of tensors.toReversed()) {
    const mayCut = isPlain(x) && !properties.of(x).constant;
    const slice = mayCut ? narrowed(x, readers.get(x) ?? []) : undefined;
    changed ||= !!slice;
    const kept = slice ?? x;
    for (const input of inputsOf(kept)) readers.get(input)?.push(kept);
  }
  return changed;
}
