// The Vulkan delegate's ops for training on the device.

import { checkedIndex, sameSize } from "../dimensions.js";
import { int } from "../expr.js";
import * as I from "../int.js";
import { matmul } from "../matmul.js";
import type { OpTable } from "../op.js";
import { floats, pointwise } from "../pointwise.js";
import { perBlock } from "../quantize.js";
import { deviation, reduce, softmaxTerms } from "../reduce.js";
import { compute, type Tensor } from "../tensor.js";
import { reshape, transpose } from "../views.js";
import { padded } from "../windows.js";
import { weightQ4gsw } from "./vulkan.js";

const rowsOf = (x: Tensor): Tensor => reshape(x, [-1, x.shape[x.rank - 1]]);

export const TRAINING: OpTable = {
  "et_vk.adamw_step": (
    { mutate },
    weight: Tensor,
    m: Tensor,
    v: Tensor,
    gradient: Tensor,
    ...[rate, beta1, beta2, eps, decay, correction1, correction2]: number[]
  ) => {
    const mean = floats([m, gradient], (old, g) => old.mul(beta1).add(g.mul(1 - beta1)));
    const power = floats([v, gradient], (old, g) => old.mul(beta2).add(g.square().mul(1 - beta2)));
    const next = floats([weight, mean, power], (w, first, second) =>
      w.mul(1 - rate * decay).sub(first.mul(rate / correction1).div(second.div(correction2).call("sqrt").add(eps))),
    );
    return [mutate(weight, next), mutate(m, mean), mutate(v, power)];
  },

  // Cross entropy and its gradient. A row with a negative label counts for nothing.
  "et_vk.fused_ce": (_, logits: Tensor, labels: Tensor, count: number) => {
    const rows = sameSize(logits.shape[0], labels.numel, "the numbers of rows and labels");
    const { peak, total } = softmaxTerms(logits, [1]);
    const losses = compute([rows], "float32", ([row]) => {
      const label = labels.at([row]);
      const picked = logits.at([row, checkedIndex(label.max(0), logits.shape[1])]);
      const loss = peak
        .at([row, 0])
        .sub(picked)
        .add(total.at([row, 0]).call("log"));
      return label.lt(0).select(0, loss.div(count));
    });
    const gradient = compute(logits.shape, "float32", ([row, column]) => {
      const label = labels.at([row]);
      const chance = deviation(logits.at([row, column]), peak.at([row, 0]))
        .call("exp")
        .div(total.at([row, 0]));
      return label.lt(0).select(0, chance.sub(label.eq(int(column)).to("f32")).div(count));
    });
    return [reshape(reduce("add", losses, [0]), []), gradient];
  },

  "et_vk.linear_dW": ({ dtype }, gradient: Tensor, x: Tensor) =>
    matmul(transpose(rowsOf(gradient), 0, 1), rowsOf(x), dtype),
  "et_vk.linear_q4gsw_backward": ({ dtype }, gradient: Tensor, packed: Tensor, scales: Tensor, group: number) =>
    reshape(matmul(rowsOf(gradient), weightQ4gsw(packed, scales, group), dtype), gradient.shape.with(-1, -1)),

  // The inverse of `weightQ4gsw`, for scales that stay as they are.
  "et_vk.q4gsw_requant": (_, weight: Tensor, scales: Tensor, group: number) => {
    const operands = [weight, perBlock(transpose(scales, 0, 1), weight, [1, group])];
    const codes = pointwise(
      "uint8",
      operands,
      (w, s) => s.eq(0).select(0, w.call("quotient", s).call("round")).max(-8).min(7).add(8),
      "f32",
    );
    return compute([weight.shape[0], I.ceilDiv(weight.shape[1], 2)], "uint8", ([row, pair]) => {
      const [low, high] = [0, 1].map((half) => padded(codes, [row], [I.add(I.mul(pair, 2), half)], 0));
      return low.add(high.mul(16));
    });
  },
};
