// Fused attention: for many queries in tiles, and for a few one at a time.
import tiledTemplate from "../../../wgsl/attention.wgsl";
import rowTemplate from "../../../wgsl/attention_row.wgsl";
import { dotOf, sizeOf } from "../fuse/roles.js";
import { allOf, type Expr, fold, int, named, op, reduceOver } from "../lower/expr.js";
import type { Int } from "../lower/int.js";
import * as I from "../lower/int.js";
import { extentOf, type Reduction, substitute } from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import { powerOfTwoAbove } from "./access.js";
import { defineLoader } from "./loader.js";
import { mapKernel } from "./map.js";
import { type Axis, axis, bindAxes, inParts, type Product, quadOfResults, replacing } from "./product.js";
import { type Kernel, Shader, type Surroundings } from "./shader.js";
import { checkedOnlyIf, parameter, store, withMaskedChecks } from "./store.js";
import { includeTeam } from "./team.js";
import { type AttentionShape, type AttentionTiling, attentionConstants, isSingle, keysInBlock } from "./tiles.js";
import { chooseAttention, FEW_KEYS, FEW_QUERIES } from "./tiling.js";

/** A part's results are followed by its peak and its total, and padding to a quad. */
const STATISTICS = 4;

function normalized(sum: Expr, total: Expr, { def }: Reduction): Expr {
  const isZero = def.reducer === "attendOrZero" ? total.eq(0) : int(extentOf(def.vars)).lt(1);
  return isZero.select(0, sum.div(total));
}

/** Defines `score(batch, row, chunk, dots)` for `width` keys. Keys past the end get -inf. */
function defineScore(shader: Shader, score: Expr, dot: Expr, [batch, rows, keys]: Axis[], width: number): void {
  const [[batchVar, b], [rowVar, row], [chunkVar, chunk]] = [batch.padded, rows.padded, I.div(keys.padded, width)].map(
    parameter,
  );
  const lanes = range(width).map((lane) => {
    const { bindings, inRange } = bindAxes([batch, b], [rows, row], [keys, I.add(I.mul(chunk, width), lane)]);
    const value = substitute(replacing(score, dot, named(`dots[${lane}]`, "f32")), bindings);
    // Fused with the subtraction of its peak, a huge score's scaling would leave a rounding error that overflows `exp`.
    return inRange[2].select(checkedOnlyIf(value, allOf(inRange)).settled(), -Infinity);
  });
  const signature = "score(batch: i32, row: i32, chunk: i32, dots: vec4f) -> vec4f";
  shader.define(signature, [batchVar, rowVar, chunkVar], (emitter) => `vec4f(${emitter.values(lanes).join(", ")})`);
}

function defineStore(shader: Shader, sum: Reduction, axes: [Axis, Axis, Axis], isPart: boolean): void {
  const [peak, total] = ["peak", "total"].map((name) => named(name, "f32"));
  const sumAt = (lane: number) => {
    const weighted = named(`sums[${lane}]`, "f32");
    return isPart ? weighted : normalized(weighted, total, sum);
  };
  const { vars, elements } = quadOfResults(shader, sum, axes, sumAt);
  const [first] = elements;
  const statistics = [peak, total, peak, total].map((value, i) => ({
    address: I.add(first.address, extentOf(axes[2].vars), i),
    value,
    when: first.when.and(named("quad", "i32").eq(0)),
  }));
  const signature = "store(batch: i32, row: i32, quad: i32, sums: vec4f, peak: f32, total: f32)";
  shader.define(signature, vars, (emitter) => store(emitter, isPart ? [...elements, ...statistics] : elements));
}

function partsOf({ sum }: Product) {
  const [score, value] = sum.args[0].args;
  return { score, value, ...(dotOf(score, sum.def.vars[0]) as NonNullable<ReturnType<typeof dotOf>>) };
}

function attend(product: Product, tiling: AttentionTiling, shape: AttentionShape, surroundings: Surroundings): Kernel {
  const { step, batch, left, right, sum } = product;
  const shader = new Shader(step, surroundings);
  const { score, value, dot, query, key } = partsOf(product);
  const { rows, tx, ty } = tiling;
  const [single, blockKeys] = [isSingle(tiling), keysInBlock(tiling)];
  const valueQuads = powerOfTwoAbove(shape.valueFeatures / 4);
  const constants = single
    ? { DEPTH: Math.ceil(shape.keyFeatures / 4), CHUNKS: 1, QUADS: valueQuads, SLICES: tx / valueQuads }
    : attentionConstants(tiling, shape);
  const { DEPTH, CHUNKS, QUADS } = constants;

  const [B, M, J] = [axis(batch), axis(left, rows * ty), axis(sum.def.vars, blockKeys)];
  const [D, N] = [axis(dot.def.vars, 4 * DEPTH * CHUNKS), axis(right, 4 * QUADS * (single ? 1 : tx))];
  defineLoader(shader, "load_query", { value: query, axes: [B, M, D], along: "inner", count: 1 });
  defineLoader(shader, "load_key", { value: key, axes: [B, J, D], along: "inner", count: 1 });
  defineLoader(shader, "load_value", { value, axes: [B, N, J], along: "outer", count: single ? 1 : 4 });
  defineScore(shader, score, dot, [B, M, J], single ? 1 : 4);
  defineStore(shader, sum, [B, M, N], tiling.parts > 1);
  const rowTiles = I.div(M.padded, rows * ty);
  const groups = I.mul(B.padded, rowTiles);
  shader.sizes({ row_tiles: rowTiles, group_count: groups, block_count: I.div(J.padded, blockKeys) });

  if (single)
    includeTeam(shader, { threads: tx, lanes: tx, stride: 1 }, [
      ["max", "f32"],
      ["add", "f32"],
    ]);
  shader.include(single ? rowTemplate : tiledTemplate, constants);
  return shader.finish("attention", groups);
}

function withTiling(
  product: Product,
  tiling: AttentionTiling,
  shape: AttentionShape,
  surroundings: Surroundings,
): Kernel[] {
  const { step, sum } = product;
  const features = shape.valueFeatures;
  if (tiling.parts === 1) return [attend(product, tiling, shape, surroundings)];

  const { offset, real, shift, partial, read } = inParts(product, tiling.parts, keysInBlock(tiling), STATISTICS);
  const [score, value] = sum.args[0].args.map(shift);
  const body = withMaskedChecks(op("weigh", "f32", [real.mask(score, -Infinity), real.mask(value, 0)]));
  const peak = fold("max", [tiling.parts], ([part]) => read(part, features));
  const merged = (column?: Int) =>
    fold("add", [tiling.parts], ([part]) => read(part, features).sub(peak).call("exp").mul(read(part, column)));
  const result = normalized(merged(), merged(features + 1), sum);
  return [
    attend(partial(reduceOver("attend", [offset], body) as Reduction), tiling, shape, surroundings),
    mapKernel(new Shader({ ...step, value: replacing(step.value, sum, result) }, surroundings)),
  ];
}

export function attentionKernels(product: Product, surroundings: Surroundings): Kernel[] {
  const [keyFeatures, valueFeatures] = [partsOf(product).dot.def.vars, product.right].map(sizeOf);
  const queries = I.typical(extentOf(product.left));
  const batches = Math.max(I.hint(extentOf(product.batch)), 1);
  const keys = extentOf(product.sum.def.vars);
  const shape = { batches, queries, keys: I.typical(keys), keyFeatures, valueFeatures };
  const tilingFor = (count: number) => chooseAttention({ ...shape, keys: count }, surroundings.profile);
  const inOneForm = () => withTiling(product, tilingFor(shape.keys), shape, surroundings);
  if (queries > FEW_QUERIES || I.lowest(keys) > FEW_KEYS || I.highest(keys) <= FEW_KEYS) return inOneForm();
  const [few, many] = [tilingFor(Math.min(shape.keys, FEW_KEYS)), tilingFor(I.highest(keys))];
  if (few.parts === many.parts) return inOneForm();
  // Both forms are in the plan, and one has an empty grid in each run, so that a growing cache compiles nothing.
  const isLong = I.min(I.max(I.sub(keys, FEW_KEYS), 0), 1);
  const onlyIf = (on: Int) => (kernel: Kernel) => ({ ...kernel, groups: I.mul(kernel.groups, on) });
  return [
    ...withTiling(product, few, shape, surroundings).map(onlyIf(I.sub(1, isLong))),
    ...withTiling(product, many, shape, surroundings).map(onlyIf(isLong)),
  ];
}
