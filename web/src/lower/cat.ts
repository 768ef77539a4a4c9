// Tensors laid end to end.
import { sameSize, wrapDim } from "./dimensions.js";
import { type Expr, int } from "./expr.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { convert, filled } from "./pointwise.js";
import { compute, Tensor, type Write, write } from "./tensor.js";

/** The writes that lay `parts` end to end along `dim`. */
export function joinPieces(parts: readonly Tensor[], dim: number): { shape: Int[]; starts: Int[]; pieces: Write[] } {
  const starts: Int[] = [0];
  for (const [p, part] of parts.entries()) starts.push(I.add(starts[p], part.shape[dim]));
  const pieces = parts.map((part, p) =>
    write(part.shape, (index) => ({ index: index.with(dim, I.add(index[dim], starts[p])), value: part.at(index) })),
  );
  return { shape: parts[0].shape.with(dim, starts[parts.length]), starts, pieces };
}

/** More pieces than this are never read through a chain of conditions. */
const MOST_INLINE_PIECES = 4;

export function cat(all: readonly Tensor[], dim: number, dtype = all[0].dtype): Tensor {
  // PyTorch lets a tensor of shape [0] join anything.
  const ranked = all.filter((x) => x.rank !== 1 || x.numel !== 0);
  if (ranked.length === 0) return convert(all[0], dtype);
  const d = wrapDim(dim, ranked[0].rank);
  const merge = (axis: number) => (a: Int, b: Int) => (axis === d ? I.add(a, b) : sameSize(a, b, "cat's sizes"));
  const shape = ranked[0].shape.map((_, axis) => ranked.map((x) => x.shape[axis]).reduce(merge(axis)));
  const parts = ranked.filter((x) => x.numel !== 0).map((x) => convert(x, dtype));
  if (parts.length < 2) return parts[0] ?? filled(shape, dtype, 0);

  const { starts, pieces } = joinPieces(parts, d);
  if (parts.length > MOST_INLINE_PIECES) return new Tensor(shape, dtype, { kind: "written", writes: pieces });
  const element = (index: Int[]): Expr =>
    parts
      .map((part, p) => part.at(index.with(d, I.sub(index[d], starts[p]))))
      .reduceRight((later, value, p) =>
        int(index[d])
          .lt(int(starts[p + 1]))
          .mask(value, later),
      );
  return compute(shape, dtype, element, { pieces });
}
