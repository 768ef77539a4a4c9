// Pooling over windows, in one to three dimensions.
import { fold, INT_MAX, identity, int } from "../expr.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import type { Context, OpTable } from "../op.js";
import { compute, type Tensor } from "../tensor.js";
import { isInside, padded, tapPositions, type Window, windowCounts, windowOf } from "../windows.js";

function maxPool(x: Tensor, window: Window, ceil: boolean): [values: Tensor, positions: Tensor] {
  const count = window.kernel.length;
  const sizes = x.shape.slice(-count);
  const shape = [...x.shape.slice(0, -count), ...windowCounts(sizes, window, ceil)];
  const under = (index: Int[], tap: Int[]) => {
    const positions = tapPositions(index.slice(-count), tap, window);
    return { positions, value: padded(x, index.slice(0, -count), positions, identity("max", x.type)) };
  };
  const values = compute(shape, x.dtype, (index) => fold("max", window.kernel, (tap) => under(index, tap).value));
  const positions = compute(shape, "int64", (index) =>
    fold("min", window.kernel, (tap) => {
      const { positions, value } = under(index, tap);
      const wins = x.type === "f32" ? value.eq(values.at(index)).or(value.test("is_nan")) : value.eq(values.at(index));
      return wins.and(isInside(positions, sizes)).select(int(I.ravel(positions, sizes)), INT_MAX);
    }),
  );
  return [values, positions];
}

const maxPooling =
  (count: number) =>
  (_: Context, x: Tensor, kernel: number[], stride?: number[], padding?: number[], dilation?: number[], ceil = false) =>
    maxPool(x, windowOf(count, kernel, stride, padding, dilation), ceil);

export const POOLING: OpTable = {
  max_pool2d: maxPooling(2),
  max_pool2d_with_indices: maxPooling(2),
  max_pool3d_with_indices: maxPooling(3),
};
