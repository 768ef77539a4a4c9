// Products that sum over a dimension. Which kernel runs one is decided later, from the shape of the expression.
import type { DType } from "../graph/graph.js";
import { broadcastShapes, sameSize } from "./dimensions.js";
import { arithmetic, checkAgainst, isFloat, typeOf, wrap } from "./dtypes.js";
import { type Expr, float, fold, int } from "./expr.js";
import { isEqual, isLess } from "./guards.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import type { Scalar } from "./op.js";
import { floats, pointwise, scalar } from "./pointwise.js";
import { any, LONG_SUM, softmax } from "./reduce.js";
import { compute, range, type Tensor } from "./tensor.js";
import { broadcastTo, transpose, view } from "./views.js";

/** Plans are tuned for one row, for up to this many, or for more: within a class, a new size compiles nothing. */
export const FEW_ROWS = 1024;

/** The sum over `inner` of the product of two factors. Floats are summed in float32. */
export function contract(
  shape: readonly Int[],
  dtype: DType,
  inner: readonly Int[],
  factors: (index: Int[], k: Int[]) => [Expr, Expr],
  order: readonly number[] = range(shape.length),
): Tensor {
  const type = typeOf(dtype);
  // Only the guard matters: a plan for short sums must not run long ones.
  isLess(LONG_SUM, I.product(inner));
  const element = (index: Int[]): Expr => {
    const sum = fold("add", inner, (k) => {
      const [a, b] = factors(index, k);
      return arithmetic("mul", a.to(type), b.to(type), dtype);
    });
    if (dtype !== "int64") return wrap(sum, dtype);
    const product = (k: Int[]) => factors(index, k).reduce((a, b) => a.to("f32").mul(b.to("f32")));
    // The half keeps this sum from being taken for the product itself.
    return checkAgainst(
      sum,
      fold("add", inner, (k) => product(k).add(0.5)),
    );
  };
  return compute(shape, isFloat(dtype) ? "float32" : dtype, element, { order });
}

/** `[..., M, K] @ [..., K, N]`, with the leading dimensions broadcast. */
export function matmul(a: Tensor, b: Tensor, dtype: DType = "float32"): Tensor {
  const batch = broadcastShapes(a.shape.slice(0, -2), b.shape.slice(0, -2));
  const [M, K] = a.shape.slice(-2);
  const [otherK, N] = b.shape.slice(-2);
  const inner = sameSize(K, otherK, "the inner sizes of a matrix product");
  const [left, right] = [broadcastTo(a, [...batch, M, K]), broadcastTo(b, [...batch, otherK, N])];
  if (b.rank === 2) guardRowClass(I.product([...batch, M]));
  return contract([...batch, M, N], dtype, [inner], (index, [k]) => [
    left.at(index.with(-1, k)),
    right.at(index.with(-2, k)),
  ]);
}

function guardRowClass(rows: Int): void {
  if (!isEqual(rows, 1)) isLess(FEW_ROWS, rows);
}

/** `x @ weight.T + bias`, for `x` of any rank. */
export function linear(x: Tensor, weight: Tensor, bias?: Tensor, dtype: DType = "float32"): Tensor {
  const inner = sameSize(x.shape[x.rank - 1], weight.shape[1], "the input's and the weight's features");
  guardRowClass(I.product(x.shape.slice(0, -1)));
  const product = contract(x.shape.with(-1, weight.shape[0]), dtype, [inner], (index, [k]) => [
    x.at(index.with(-1, k)),
    weight.at([index[index.length - 1], k]),
  ]);
  return bias ? pointwise(dtype, [product, bias], (sum, b) => sum.add(b)) : product;
}

export interface AttentionOptions {
  /** Added to the scores; a bool mask keeps the scores where it is true. */
  mask?: Tensor;
  /** Query `i` sees keys up to `i + causalOffset`. */
  causalOffset?: Int;
  scale?: Scalar;
  /** A row with every key masked gives zeros rather than NaN. */
  zeroMaskedRows?: boolean;
}

/** Attention on `[..., heads, length, features]`; several query heads may share a key head. */
export function attention(q: Tensor, k: Tensor, v: Tensor, options: AttentionOptions): Tensor {
  const { mask, causalOffset, scale, zeroMaskedRows } = options;
  const shareHeads = (x: Tensor): Tensor => {
    if (x.rank < 3 || q.rank < 3) return x;
    const heads = q.shape[q.rank - 3];
    const group = I.div(heads, x.shape[x.rank - 3]);
    if (group === 0) return x;
    return view(x, x.shape.with(-3, heads), (index) => index.with(-3, I.div(index[x.rank - 3], group)));
  };
  const factor = scale === undefined ? float(1).div(float(q.shape[q.rank - 1]).call("sqrt")) : scalar(scale, "f32");
  let scores = floats([matmul(q, transpose(shareHeads(k), -1, -2))], (dot) => dot.mul(factor));
  if (mask)
    scores = floats([scores, mask], (s, m) => (mask.dtype === "bool" ? m.ne(0).select(s, -Infinity) : s.add(m)));
  if (causalOffset !== undefined) {
    const unmasked = scores;
    scores = compute(scores.shape, "float32", (index) => {
      const [query, key] = index.slice(-2);
      const visible = int(key).le(int(I.add(query, causalOffset)));
      return visible.select(unmasked.at(index), -Infinity);
    });
  }
  let weights = softmax(scores, -1);
  if (zeroMaskedRows) {
    const unmasked = pointwise("bool", [scores], (score) => score.ne(-Infinity), "f32");
    const [seesSome, plain] = [broadcastTo(any(unmasked, [scores.rank - 1]), scores.shape), weights];
    weights = compute(scores.shape, "float32", (index) => seesSome.at(index).not().select(0, plain.at(index)));
  }
  return matmul(weights, shareHeads(v));
}
