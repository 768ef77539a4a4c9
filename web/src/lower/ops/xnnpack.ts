// The two steps of XNNPACK's quantized linears that no ATen op describes.
import * as I from "../int.js";
import type { OpTable } from "../op.js";
import { floats } from "../pointwise.js";
import { dequantizeRows, unpack } from "../quantize.js";
import { reduce } from "../reduce.js";
import { range, type Tensor } from "../tensor.js";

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

  "xnnpack.dequantize_int4": (_, packed: Tensor, scales: Tensor, group: number) =>
    dequantizeRows(unpack(packed, { columns: I.mul(scales.shape[1], group) }), scales),
};
