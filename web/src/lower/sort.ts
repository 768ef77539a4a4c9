// Ordering along a dimension: a stable merge sort in which every element finds its own place.
import { allOf, type Expr, fold, INT_MAX, int, op } from "./expr.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { filled } from "./pointwise.js";
import { reduce } from "./reduce.js";
import { isLoad } from "./rewrite.js";
import { countPassing, SMALL_WORK } from "./scan.js";
import { compute, stored, Tensor, type Write, write } from "./tensor.js";
import { broadcastTo, narrow, reshape, transpose, view } from "./views.js";

/** The same elements, equal at every read. Floats that two kernels compute may differ in the last bit. */
export function frozen(x: Tensor): Tensor {
  const inMemory = ({ source }: Tensor): boolean =>
    source.kind !== "computed" || !!source.keep || (isLoad(source.value) && inMemory(source.value.def.tensor));
  return inMemory(x) ? x : stored(x);
}

/** A tensor that one write fills. */
export const placed = (shape: readonly Int[], dtype: Tensor["dtype"], only: Write): Tensor =>
  shape.includes(0) ? filled(shape, dtype, 0) : new Tensor(shape, dtype, { kind: "written", writes: [only] });

/** An integer that orders as the value does, with NaN last. */
export const sortKey = (x: Expr): Expr => (x.type === "f32" ? op("sort_key", "i32", [x]) : x.to("i32"));

/** The extremes along `dim`, and where each first occurs. A NaN beats every number. */
export function findExtreme(reducer: "max" | "min", given: Tensor, dim: number): [values: Tensor, positions: Tensor] {
  const x = frozen(given);
  const values = reduce(reducer, x, [dim]);
  const best = broadcastTo(values, x.shape);
  const candidates = compute(x.shape, "int32", (index) =>
    sortKey(x.at(index))
      .eq(sortKey(best.at(index)))
      .select(int(index[dim]), INT_MAX),
  );
  return [values, reduce("min", candidates, [dim])];
}

/** How many runs a pass merges. The first pass compares single elements, and the others bisect. */
const [FIRST_WAYS, WAYS] = [32, 8];

/**
 * For each row of `keys`, the positions of its `count` least elements in order. A pass holds `[rows, runs, slots]`:
 * each run has the first positions, in order, of a stretch of the row.
 */
function leastPositions(keys: Tensor, count: Int): Tensor {
  const [rows, length] = keys.shape;
  const longest = I.highest(length);
  const firstWays = longest * I.highest(keys.numel) <= SMALL_WORK ? longest : FIRST_WAYS;
  let runs = compute([rows, length, 1], "int32", ([, run]) => int(run));
  for (let stretch = 1, ways = firstWays; stretch < longest; stretch *= ways, ways = WAYS) {
    const [earlier, [, runCount, slots]] = [runs, runs.shape];
    const last = stretch * ways >= longest;
    const shape = last ? [rows, 1, count] : [rows, I.ceilDiv(runCount, ways), I.min(count, stretch * ways)];
    const heldBy = (run: Int): Int => I.min(slots, I.sub(length, I.mul(run, stretch)));
    // Slots past the row's end hold nothing in particular.
    const entry = (row: Int, run: Int, slot: Int) => {
      const held = earlier.at([row, I.min(run, I.sub(runCount, 1)), slot]);
      const position = stretch === 1 ? held : held.max(0).min(int(I.sub(length, 1)));
      return { position, key: keys.at([row, position.toIndex(length)]) };
    };
    const groupOf = (run: Int): Int => (last ? 0 : I.div(run, ways));
    const merged = last ? runCount : ways;
    const lesser = ([row, run, slot, way]: Int[]): Expr => {
      const [own, other] = [entry(row, run, slot), I.add(I.mul(groupOf(run), ways), way)];
      return countPassing(slots, (probe) => {
        const { key, position } = entry(row, other, probe);
        const isBefore = key.lt(own.key).or(key.eq(own.key).and(position.lt(own.position)));
        return isBefore.and(int(probe).lt(int(heldBy(other))));
      });
    };
    // Each bisection gets a thread: all of them in one make a shader that takes seconds to compile.
    const counts = stretch > 1 && compute([...earlier.shape, merged], "int32", lesser, { keep: true });
    const places = compute(earlier.shape, "int32", (index) =>
      fold("add", [merged], ([way]) => (counts ? counts.at([...index, way]) : lesser([...index, way]))),
    );
    const moves = write(earlier.shape, ([row, run, slot]) => {
      const place = places.at([row, run, slot]);
      return {
        index: [row, groupOf(run), place.toIndex(I.highest(shape[2]) + longest)],
        value: earlier.at([row, run, slot]),
        when: allOf([int(slot).lt(int(heldBy(run))), place.lt(int(shape[2]))]),
      };
    });
    runs = placed(shape, "int32", moves);
  }
  return narrow(reshape(runs, [rows, runs.shape[2]]), 1, 0, count);
}

/** The first `count` elements along `dim` in sorted order, and their positions. Equal elements keep their order. */
export function sorted(given: Tensor, dim: number, descending: boolean, count?: Int): [Tensor, Tensor] {
  if (given.rank === 0) return [given, filled([], "int64", 0)];
  const x = transpose(frozen(given), dim, -1);
  const length = given.shape[dim];
  const shape = x.shape.with(-1, count ?? length);
  if (shape.includes(0))
    return [given.dtype, "int64" as const].map((dtype) => filled(given.shape.with(dim, count ?? length), dtype, 0)) as [
      Tensor,
      Tensor,
    ];
  const rows = reshape(x, [I.product(shape.slice(0, -1)), length]);
  const key = (index: Int[]): Expr => (descending ? sortKey(rows.at(index)).not() : sortKey(rows.at(index)));
  const keys = compute(rows.shape, "int32", key, { keep: I.highest(length) > FIRST_WAYS });
  const positions = reshape(leastPositions(keys, count ?? length), shape);
  const values = view(x, shape, (index) => index.with(-1, positions.at(index).toIndex(length)));
  return [transpose(values, dim, -1), transpose(positions, dim, -1)];
}
