// The two steps of XNNPACK's quantized linears that no ATen op describes.
import { int } from "../expr.js";
import * as I from "../int.js";
import type { OpTable } from "../op.js";
import { floats } from "../pointwise.js";
import { reduce } from "../reduce.js";
import { compute, range, type Tensor } from "../tensor.js";

export const XNNPACK: OpTable = {
  // Rounds each row to the nearest of 256 levels that span its values and zero. A row is the last `rowDims` dimensions.
  "xnnpack.round_to_int8": (_, x: Tensor, rowDims: number) => {
    const dims = range(x.rank).slice(-rowDims);
    return floats([x, reduce("min", x, dims), reduce("max", x, dims)], (value, least, greatest) => {
      const span = greatest.max(0).sub(least.min(0));
      const step = span.eq(0).select(1, span.mul(1 / 255));
      const lowest = least.min(0).div(step).call("round");
      return value.div(step).call("round").max(lowest).min(lowest.add(255)).mul(step);
    });
  },

  // Two weights to a byte, the even column in the low half, each offset by 8.
  "xnnpack.dequantize_int4": (_, packed: Tensor, scales: Tensor, group: number) =>
    compute([packed.shape[0], I.mul(scales.shape[1], group)], "float32", ([row, column]) => {
      const byte = packed.at([row, I.div(column, 2)]);
      const nibble = byte.call("shift_right", int(I.mul(I.mod(column, 2), 4))).and(15);
      return nibble
        .sub(8)
        .to("f32")
        .mul(scales.at([row, I.div(column, group)]));
    }),
};
