// ExecuTorch's ops for language models. Their tensors are [batch, length, heads, features].
import type { DType } from "../../graph/graph.js";
import { checkedIndex } from "../dimensions.js";
import { type Expr, int } from "../expr.js";
import { demand, isLess } from "../guards.js";
import type { Int } from "../int.js";
import * as I from "../int.js";
import { attention } from "../matmul.js";
import type { Context, OpTable, Scalar } from "../op.js";
import { filled } from "../pointwise.js";
import { compute, overwrite, type Tensor, write } from "../tensor.js";
import { broadcastTo, narrow, reshape, select, transpose, unsqueeze } from "../views.js";

/** The Vulkan forms may hold a position in a tensor. */
const positionOf = ({ read }: Context, start: Int | Tensor): Int =>
  typeof start === "object" && "shape" in start ? (read(start) as Int) : start;

function checkRoom(start: Int, count: Int, size: Int): void {
  demand(
    !isLess(start, 0) && !isLess(size, I.add(start, count)),
    () => `${I.hint(count)} tokens at position ${I.hint(start)} don't fit a context of ${I.hint(size)}`,
  );
}

/** Row `s` of `values` goes to the position `target(batch, s)`. */
function store({ mutate }: Context, values: Tensor, cache: Tensor, target: (index: Int[]) => Int): Tensor {
  const rows = broadcastTo(values, cache.shape.with(1, values.shape[1]));
  const each = write(rows.shape, (index) => ({ index: index.with(1, target(index)), value: rows.at(index) }));
  return mutate(cache, overwrite(cache, each));
}

function append(context: Context, values: Tensor, cache: Tensor, start: Int): Tensor {
  checkRoom(start, values.shape[1], cache.shape[1]);
  return store(context, values, cache, ([, s]) => I.add(start, s));
}

type Options = [mask?: Tensor, dropout?: number, causal?: boolean, scale?: Scalar];

/** With a mask, ExecuTorch attends to the whole cache, and else to its filled part. */
function attend(q: Tensor, keys: Tensor, values: Tensor, start: Int, [mask, , causal, scale]: Options): Tensor {
  if (!mask) checkRoom(start, q.shape[1], keys.shape[1]);
  const seen = (cache: Tensor) => transpose(mask ? cache : narrow(cache, 1, 0, I.add(start, q.shape[1])), 1, 2);
  const options = { mask, scale, causalOffset: causal ? start : undefined, zeroMaskedRows: !!mask };
  return transpose(attention(transpose(q, 1, 2), seen(keys), seen(values), options), 1, 2);
}

/** Turns each pair of features, which are neighbours, by an angle that `cos` and `sin` give for the pair. */
function rotateNeighbours(x: Tensor, cos: Tensor, sin: Tensor): Tensor {
  const pairs = x.shape.with(-1, I.div(x.shape[x.rank - 1], 2));
  const [c, s] = [cos, sin].map((table) => broadcastTo(table, pairs));
  return compute(x.shape, "float32", (index) => {
    const [pair, second] = [I.div(index[x.rank - 1], 2), I.mod(index[x.rank - 1], 2)];
    const partner = x.at(index.with(-1, I.sub(I.add(I.mul(pair, 2), 1), second)));
    return turn(x.at(index), partner, second, c.at(index.with(-1, pair)), s.at(index.with(-1, pair)));
  });
}

/** The same where the pairs are a half apart. Features beyond the tables' width are left as they are. */
function rotateHalves(x: Tensor, cos: Tensor, sin: Tensor): Tensor {
  const width = cos.shape[cos.rank - 1];
  const half = I.div(width, 2);
  const [c, s] = [cos, sin].map((table) => broadcastTo(table, x.shape.with(-1, width)));
  return compute(x.shape, "float32", (index) => {
    const feature = index[x.rank - 1];
    const partner = x.at(index.with(-1, I.mod(I.add(feature, half), width)));
    const turned = turn(x.at(index), partner, I.div(feature, half), c.at(index), s.at(index));
    return int(feature).lt(int(width)).mask(turned, x.at(index));
  });
}

const turn = (own: Expr, partner: Expr, second: Int, cos: Expr, sin: Expr): Expr =>
  own.mul(cos).add(int(second).eq(0).select(partner.neg(), partner).mul(sin));

const forAllHeads = (table: Tensor): Tensor => (table.rank === 2 ? unsqueeze(table, 1) : table);

/** The ops that only write still have a result, which nothing reads. */
const nothing = (dtype: DType): Tensor => filled([1], dtype, 0);

export const LLM: OpTable = {
  "llama.update_cache": (context, values: Tensor, cache: Tensor, start: Int | Tensor) => {
    append(context, values, cache, positionOf(context, start));
    return nothing(context.dtype);
  },
  "llama.update_cache_with_indices": (context, values: Tensor, cache: Tensor, _start: Int, positions: Tensor) => {
    store(context, values, cache, ([batch, s]) => checkedIndex(positions.at([batch, s]), cache.shape[1]));
    return nothing(context.dtype);
  },
  "llama.custom_sdpa": (context, q: Tensor, keys: Tensor, values: Tensor, start: Int | Tensor, ...options: Options) =>
    attend(q, keys, values, positionOf(context, start), options),
  // The Vulkan form's length is always 1, so the query's is used.
  "llama.sdpa_with_kv_cache": (
    context,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    keys: Tensor,
    values: Tensor,
    position: Int | Tensor,
    _length: Int,
    ...options: Options
  ) => {
    const start = positionOf(context, position);
    return attend(q, append(context, k, keys, start), append(context, v, values, start), start, options);
  },

  "et_vk.apply_rotary_emb": (_, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) =>
    [q, k].map((x) => rotateNeighbours(x, forAllHeads(cos), forAllHeads(sin))),
  "et_vk.apply_rotary_emb_hf": (context, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, position: Int | Tensor) => {
    const start = positionOf(context, position);
    checkRoom(start, q.shape[1], cos.shape[0]);
    const [c, s] = [cos, sin].map((table) => forAllHeads(narrow(table, 0, start, q.shape[1])));
    return [q, k].map((x) => rotateHalves(x, c, s));
  },
  "et_vk.apply_rotary_emb_interleaved": (_, x: Tensor, table: Tensor) => {
    const angles = reshape(table, [x.shape[1], -1, 2]);
    return rotateNeighbours(x, select(angles, 2, 0), select(angles, 2, 1));
  },
};
