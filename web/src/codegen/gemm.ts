// Linears, batched products and convolutions.
import template from "../../../wgsl/gemm.wgsl";
import direct from "../../../wgsl/gemm_direct.wgsl";
import matrix from "../../../wgsl/gemm_matrix.wgsl";
import staged from "../../../wgsl/gemm_staged.wgsl";
import stages from "../../../wgsl/gemm_stages.wgsl";
import inRegisters from "../../../wgsl/gemm_sums.wgsl";
import { Layout } from "../fuse/layout.js";
import { type Expr, fold, named, reduceOver } from "../lower/expr.js";
import * as I from "../lower/int.js";
import { extentOf, isLoad, isReduction, nodesOf, type Reduction, rewriter } from "../lower/rewrite.js";
import { mainAddress } from "./access.js";
import { defineLoader, defineSplitLoader, type Operand } from "./loader.js";
import { mapKernel } from "./map.js";
import { axis, inParts, type Product, quadOfResults, replacing } from "./product.js";
import { type Kernel, Shader, type Surroundings } from "./shader.js";
import { parameter, store, withMaskedChecks } from "./store.js";
import { Teamwork } from "./team.js";
import {
  type GemmShape,
  type Matrices,
  paddingOf,
  pieceOf,
  SHARED_VECTORS,
  stagedVectors,
  type Tiling,
} from "./tiles.js";
import { chooseTiling } from "./tiling.js";

/** Several steps along K share a load of B if they share a word, or if B is contiguous along K. */
function readingOf({ sum }: Product, { layout }: Surroundings): Pick<GemmShape, "run" | "packed"> {
  const [address, k] = [mainAddress(sum.args[0].args[1], layout), sum.def.vars[sum.def.vars.length - 1]];
  const inWord = [1, 2, 4].find((step) => Layout.distance(address, k, step) !== 0) ?? 8;
  return inWord > 1 ? { run: inWord, packed: true } : { run: Layout.stride(address, k) === 1 ? 4 : 1, packed: false };
}

/** Defines `prologue(thread)`, in which the workgroup does the reductions that are the same for all of its threads. */
function definePrologue(shader: Shader, factors: readonly Expr[], threads: number): Expr[] {
  const lanes = shader.surroundings.profile.slowBarriers ? 1 : threads;
  const [laneVar, lane] = parameter(lanes);
  const teamwork = new Teamwork(shader, { threads, lanes, stride: 1 }, lane);
  const values: Expr[] = [];
  const hoist = rewriter((x) => {
    if (x.free.length > 0 || !nodesOf([x]).some(isReduction)) return undefined;
    shader.include(`var<private> common${values.length}: ${x.type};`);
    return named(`common${values.push(teamwork.share(x, [])) - 1}`, x.type);
  });
  const hoisted = factors.map(hoist);
  shader.define("prologue(thread: i32)", [laneVar], (emitter) => {
    if (values.length) emitter.line("team_thread = u32(thread);");
    Teamwork.joinFirst(emitter, values);
    for (const [i, value] of emitter.values(values).entries()) emitter.line(`common${i} = ${value};`);
    return undefined;
  });
  if (values.length) teamwork.include();
  return hoisted;
}

function includeRegisters(shader: Shader, tiling: Tiling): void {
  const { rows, quads, tx, ty, slices, depth } = tiling;
  const [sums, threads] = [rows * quads, tx * ty * slices];
  // Slices meet in workgroup memory, with as many of their sums at a time as fit.
  const BATCHED = Math.min(sums, Math.floor(SHARED_VECTORS / threads));
  shader.include(inRegisters, {
    BATCHED,
    SHARED: Math.max(stagedVectors(tiling), slices > 1 ? BATCHED * threads : 1),
    ROUNDS: slices > 1 ? Math.ceil(sums / BATCHED) : 0,
    UNSHARED: slices > 1 ? 0 : sums,
  });
  if (tiling.stages) shader.include(staged, { A_STRIDE: depth * slices + paddingOf(tiling), B_STRIDE: quads * tx });
  else shader.include(direct);
}

function includeMatrices(
  shader: Shader,
  { rows, quads, tx, ty, depth, stages }: Tiling,
  { side, subgroup }: Matrices,
): void {
  const subgroups = (tx * ty) / subgroup;
  const [DOWN, ACROSS] = [(2 * rows * ty) / subgroups / side, (2 * quads * tx) / side];
  // Rows are padded by 16 bytes, against bank conflicts.
  const [A_STRIDE, B_STRIDE] = [depth + 2, quads * tx + 2];
  const SHARED = Math.max(stages * (rows * ty * A_STRIDE + 4 * depth * B_STRIDE), (subgroups * side * side) / 2);
  shader.directives.push(
    "enable f16, chromium_experimental_subgroup_matrix;",
    "diagnostic(off, chromium.subgroup_matrix_uniformity);",
  );
  shader.include(matrix, {
    SIDE: side,
    SUBGROUP: subgroup,
    DOWN,
    ACROSS,
    SUMS: DOWN * ACROSS,
    DEEP: (4 * depth) / side,
    A_STRIDE,
    B_STRIDE,
    SHARED,
  });
}

/** Whether a factor's values are float16 ones. */
function isHalf(x: Expr): boolean {
  if (x.is("mask")) return x.args.slice(1).every(isHalf);
  return isLoad(x)
    ? x.def.tensor.dtype === "float16"
    : x.is("unpack_float16") || x.is("round_half") || x.constant === 0;
}

function tiled(
  { step, batch, left, right, sum }: Product,
  tiling: Tiling,
  shape: GemmShape,
  surroundings: Surroundings,
): Kernel {
  const shader = new Shader(step, surroundings);
  const { rows, quads, tx, ty, slices, depth } = tiling;
  const [threads, tileRows, tileQuads, stepQuads] = [tx * ty * slices, rows * ty, quads * tx, depth * slices];
  const [B, M, N, K] = [
    axis(batch),
    axis(left, tileRows),
    axis(right, 4 * tileQuads),
    axis(sum.def.vars, 4 * stepQuads),
  ];
  const [a, b] = definePrologue(shader, sum.args[0].args, threads);
  const RUN = tiling.stages ? pieceOf(tiling, shape) : 4 * depth;
  const operandA: Operand = { value: a, axes: [B, M, K], along: "inner", count: tiling.stages ? 1 : depth };
  const operandB: Operand = { value: b, axes: [B, N, K], along: "outer", count: RUN };
  if (tiling.stages) {
    defineSplitLoader(shader, "a", operandA, stepQuads);
    defineSplitLoader(shader, "b", operandB, (4 * stepQuads) / RUN);
  } else {
    defineLoader(shader, "load_a", operandA);
    defineLoader(shader, "load_b", operandB);
  }
  const { vars, elements } = quadOfResults(shader, sum, [B, M, N], (lane) => named(`sums[${lane}]`, "f32"));
  shader.define("store(batch: i32, row: i32, quad: i32, sums: vec4f)", vars, (emitter) => store(emitter, elements));

  const [rowTiles, columnTiles] = [I.div(M.padded, tileRows), I.div(N.padded, 4 * tileQuads)];
  const groups = I.product([B.padded, rowTiles, columnTiles]);
  shader.sizes({
    row_tiles: rowTiles,
    column_tiles: columnTiles,
    group_count: groups,
    step_count: I.div(K.padded, 4 * stepQuads),
  });
  shader.include(template, {
    THREADS: threads,
    TX: tx,
    TY: ty,
    ROWS: rows,
    QUADS: quads,
    SLICES: slices,
    DEPTH: depth,
  });
  if (tiling.stages) {
    const A_TURNS = Math.ceil((tileRows * stepQuads) / threads);
    const B_TURNS = Math.ceil((4 * stepQuads * tileQuads) / RUN / threads);
    shader.include(stages, { RUN, STAGES: tiling.stages, A_TURNS, B_TURNS });
  }
  if (tiling.matrices) includeMatrices(shader, tiling, tiling.matrices);
  else includeRegisters(shader, tiling);
  return shader.finish("gemm", groups);
}

export function gemmKernels(product: Product, surroundings: Surroundings): Kernel[] {
  const { step, batch, left, right, sum } = product;
  const [M, N, K] = [left, right, sum.def.vars].map((vars) => I.typical(extentOf(vars)));
  const batches = Math.max(I.hint(extentOf(batch)), 1);
  const factors = sum.args[0].args;
  const reading = readingOf(product, surroundings);
  const shape = { batches, M, N, K, ...reading, masked: factors[0].is("mask"), half: factors.every(isHalf) };
  const tiling = chooseTiling(shape, surroundings.profile);
  if (tiling.parts === 1) return [tiled(product, tiling, shape, surroundings)];

  const { offset, real, shift, partial, read } = inParts(product, tiling.parts, 4 * tiling.depth * tiling.slices);
  const [a, b] = factors.map((side) => withMaskedChecks(real.mask(shift(side), 0)));
  const total = fold("add", [tiling.parts], ([part]) => read(part));
  return [
    tiled(partial(reduceOver("add", [offset], a.mul(b)) as Reduction), tiling, shape, surroundings),
    mapKernel(new Shader({ ...step, value: replacing(step.value, sum, total) }, surroundings)),
  ];
}
