// PyTorch's rules for dimensions, sizes and positions, each with its check.
import { asInt, type Expr, int } from "./expr.js";
import { demand, isAlwaysWithin, isEqual, isLess, showShape } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { range } from "./tensor.js";

/** A dimension that may count from the end. A scalar has one, for this purpose. */
export function wrapDim(dim: number, rank: number): number {
  const count = Math.max(rank, 1);
  demand(dim >= -count && dim < count, `dimension ${dim} is out of range for a tensor of rank ${rank}`);
  return dim < 0 ? dim + count : dim;
}

/** Of two sizes that must be equal, the one that says more. */
export function sameSize(a: Int, b: Int, what: string): Int {
  demand(isEqual(a, b), () => `${what} differ: ${I.hint(a)} and ${I.hint(b)}`);
  return typeof b === "number" ? b : a;
}

export function broadcastShapes(...shapes: (readonly Int[])[]): Int[] {
  const rank = Math.max(0, ...shapes.map((shape) => shape.length));
  const merge = (a: Int, b: Int): Int => {
    if (a === 1 || b === 1) return a === 1 ? b : a;
    if (I.hint(a) === I.hint(b)) return sameSize(a, b, "sizes");
    const [small, large] = I.hint(a) === 1 ? [a, b] : [b, a];
    demand(isEqual(small, 1), () => `shapes ${shapes.map(showShape).join(" and ")} don't broadcast`);
    return large;
  };
  return range(rank).map((d) => shapes.map((shape) => shape[d - rank + shape.length] ?? 1).reduce(merge));
}

/** The first position and the length of a Python slice. */
export function sliceBounds(size: Int, start: Int = 0, end: Int = size, step: Int = 1): [start: Int, length: Int] {
  demand(isLess(0, step), "a slice's step must be positive");
  // Each slice of a slice would nest these extremes deeper, and double the work of evaluating them. Guards don't.
  const isClipped = [...I.atomsOf(size)].some(({ kind }) => kind === "min" || kind === "max");
  const atLeastZero = (x: Int): Int => (!isClipped ? I.max(x, 0) : isLess(x, 0) ? 0 : x);
  const clip = (position: Int): Int => {
    if (isLess(position, 0)) return atLeastZero(I.add(position, size));
    // A bound that moves with the inputs is in range in any sane model; a guard keeps the length simple.
    return typeof position === "number" && !isClipped
      ? I.min(position, size)
      : isLess(size, position)
        ? size
        : position;
  };
  const first = clip(start);
  return [first, I.ceilDiv(atLeastZero(I.sub(clip(end), first)), step)];
}

/** A position that may count from the end, checked. */
export function wrapPosition(position: Int, size: Int): Int {
  const wrapped = isLess(position, 0) ? I.add(position, size) : position;
  const inRange = !isLess(wrapped, 0) && isLess(wrapped, size);
  demand(inRange, () => `index ${I.hint(position)} is out of range for size ${I.hint(size)}`);
  return wrapped;
}

/** An index that the GPU computes. The run is rejected if it is out of range. */
export function checkedIndex(value: Expr, size: Int, negativeFromEnd = false): Int {
  const known = asInt(value);
  if (known !== undefined && isAlwaysWithin(known, size)) return known;
  const wrapped = negativeFromEnd ? value.lt(0).select(value.add(int(size)), value) : value;
  const inRange = wrapped.ge(0).and(wrapped.lt(int(size)));
  const limit = typeof size === "number" ? ` for a dimension of size ${size}` : "";
  return wrapped.check(inRange, `an index is out of range${limit}`).toIndex(size);
}
