// Fused attention: for many queries in tiles, and for a few one at a time.
import tiledTemplate from "../../../wgsl/attention.wgsl";
import rowTemplate from "../../../wgsl/attention_row.wgsl";
import { dotOf } from "../fuse/roles.js";
import { allOf, type Expr, fold, int, named, op, reduceOver } from "../lower/expr.js";
import type { Int } from "../lower/int.js";
import * as I from "../lower/int.js";
import { extentOf, type Reduction, substitute } from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import { powerOfTwoAbove } from "./access.js";
import { SHARED_VECTORS } from "./cost.js";
import { mapKernel } from "./map.js";
import { type Axis, axis, bindAxes, defineLoader, inParts, type Product, quadOfResults, replacing } from "./product.js";
import { type Kernel, Shader, type Surroundings } from "./shader.js";
import { checkedOnlyIf, parameter, store, withMaskedChecks } from "./store.js";
import { includeTeam } from "./team.js";
import { type AttentionTiling, chooseAttention, FEW_KEYS, FEW_QUERIES } from "./tiling.js";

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
    return inRange[2].select(checkedOnlyIf(value, allOf(inRange)), -Infinity);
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

function attend(product: Product, tiling: AttentionTiling, surroundings: Surroundings): Kernel {
  const { step, batch, left, right, sum } = product;
  const shader = new Shader(step, surroundings);
  const [score, value] = sum.args[0].args;
  const { dot, query, key } = dotOf(score, sum.def.vars[0]) as NonNullable<ReturnType<typeof dotOf>>;
  const { rows, tx, ty } = tiling;
  const [threads, single] = [tx * ty, rows * ty === 1];
  const [depthQuads, valueQuads] = [dot.def.vars, right].map((vars) => Math.ceil(I.hint(extentOf(vars)) / 4));
  const blockKeys = single ? threads : 4 * tx;
  const CHUNKS = single ? 1 : Math.ceil((depthQuads * blockKeys) / SHARED_VECTORS);
  const DEPTH = Math.ceil(depthQuads / CHUNKS);
  const QUADS = single ? powerOfTwoAbove(valueQuads) : Math.ceil(valueQuads / tx);

  const [B, M, J] = [axis(batch), axis(left, rows * ty), axis(sum.def.vars, blockKeys)];
  const [D, N] = [axis(dot.def.vars, 4 * DEPTH * CHUNKS), axis(right, 4 * QUADS * (single ? 1 : tx))];
  defineLoader(shader, "load_query", query, [B, M, D], "inner", 1);
  defineLoader(shader, "load_key", key, [B, J, D], "inner", 1);
  defineLoader(shader, "load_value", value, [B, N, J], "outer", single ? 1 : 4);
  defineScore(shader, score, dot, [B, M, J], single ? 1 : 4);
  defineStore(shader, sum, [B, M, N], tiling.parts > 1);
  const rowTiles = I.div(M.padded, rows * ty);
  const groups = I.mul(B.padded, rowTiles);
  shader.sizes({ row_tiles: rowTiles, group_count: groups, block_count: I.div(J.padded, blockKeys) });

  if (single) {
    includeTeam(shader, { threads, lanes: threads, stride: 1 }, [
      ["max", "f32"],
      ["add", "f32"],
    ]);
    shader.include(rowTemplate, { DEPTH, QUADS, SLICES: threads / QUADS });
  } else {
    const ROW_QUADS = Math.ceil(rows / 4);
    const SHARED = Math.max(blockKeys * DEPTH, (rows + ROW_QUADS) * threads);
    const TURNS = Math.ceil((blockKeys * DEPTH) / threads);
    shader.include(tiledTemplate, {
      THREADS: threads,
      TX: tx,
      TY: ty,
      ROWS: rows,
      ROW_QUADS,
      QUADS,
      DEPTH,
      CHUNKS,
      TURNS,
      SHARED,
    });
  }
  return shader.finish("attention", groups);
}

function withTiling(product: Product, tiling: AttentionTiling, surroundings: Surroundings): Kernel[] {
  const { step, right, sum } = product;
  const features = I.hint(extentOf(right));
  if (tiling.parts === 1) return [attend(product, tiling, surroundings)];

  const blockKeys = tiling.rows * tiling.ty === 1 ? tiling.tx : 4 * tiling.tx;
  const { offset, real, shift, partial, read } = inParts(product, tiling.parts, blockKeys, STATISTICS);
  const [score, value] = sum.args[0].args.map(shift);
  const body = withMaskedChecks(op("weigh", "f32", [real.mask(score, -Infinity), real.mask(value, 0)]));
  const peak = fold("max", [tiling.parts], ([part]) => read(part, features));
  const merged = (column?: Int) =>
    fold("add", [tiling.parts], ([part]) => read(part, features).sub(peak).call("exp").mul(read(part, column)));
  const result = normalized(merged(), merged(features + 1), sum);
  return [
    attend(partial(reduceOver("attend", [offset], body) as Reduction), tiling, surroundings),
    mapKernel(new Shader({ ...step, value: replacing(step.value, sum, result) }, surroundings)),
  ];
}

export function attentionKernels(product: Product, surroundings: Surroundings): Kernel[] {
  const [queries, features] = [product.left, product.right].map((vars) => I.typical(extentOf(vars)));
  const batches = Math.max(I.hint(extentOf(product.batch)), 1);
  const tilingFor = (keys: number) => chooseAttention({ batches, queries, features, keys }, surroundings.profile);
  const keys = extentOf(product.sum.def.vars);
  const [few, many] = [tilingFor(Math.min(I.typical(keys), FEW_KEYS)), tilingFor(I.highest(keys))];
  const staysPut =
    I.lowest(keys) > FEW_KEYS || I.highest(keys) <= FEW_KEYS || queries > FEW_QUERIES || few.parts === many.parts;
  if (staysPut) return withTiling(product, tilingFor(I.typical(keys)), surroundings);
  // Both forms are in the plan, and one has an empty grid in each run, so that a growing cache compiles nothing.
  const isLong = I.min(I.max(I.sub(keys, FEW_KEYS), 0), 1);
  const onlyIf = (on: Int) => (kernel: Kernel) => ({ ...kernel, groups: I.mul(kernel.groups, on) });
  return [
    ...withTiling(product, few, surroundings).map(onlyIf(I.sub(1, isLong))),
    ...withTiling(product, many, surroundings).map(onlyIf(isLong)),
  ];
}
