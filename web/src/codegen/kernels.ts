// Chooses the kernel for each step, from the shape of its expression.

import { WebPteError } from "../errors.js";
import type { Step } from "../fuse/inline.js";
import { isAttention, isTiled, sizeOf } from "../fuse/roles.js";
import { INT_MAX } from "../lower/expr.js";
import * as I from "../lower/int.js";
import { extentOf, isReduction, nodesOf, type Reduction } from "../lower/rewrite.js";
import { Tensor } from "../lower/tensor.js";
import { attentionKernels } from "./attention.js";
import { gemmKernels } from "./gemm.js";
import { mapKernel } from "./map.js";
import { productOf } from "./product.js";
import { reduceKernel } from "./reduce.js";
import { type Kernel, Shader, type Surroundings } from "./shader.js";
import { signatureOf } from "./signature.js";
import { withMaskedChecks } from "./store.js";

/** One thread does a window of up to this many terms, or a row of up to `SHORT_ROW` for each of its elements. */
const SMALL_WINDOW = 64;
const SHORT_ROW = 8;
/** Past this many kernels that differ only in their offsets, the rest share one. */
const MOST_SHIFTED_COPIES = 4;
/** An integer that is added, or that is a read's whole address. */
const OFFSETS = /(\+ |\d\()(\d+i|i32\(-\d+\))/g;

function generate(original: Step, surroundings: Surroundings): Kernel[] {
  const step = { ...original, value: withMaskedChecks(original.value) };
  const reductions = nodesOf([step.value])
    .filter(isReduction)
    .filter((x) => x.free.every((v) => step.vars.includes(v)));
  if (reductions.some((x) => sizeOf(x.def.vars) > INT_MAX))
    throw new WebPteError("limit", `${step.origins[0]?.op} combines more than ${INT_MAX} elements into one`);
  const plain = !step.when && !step.combine && !surroundings.generic;
  const product = reductions.find(isAttention) ?? reductions.find((x) => plain && isTiled(step.vars, x));
  if (product)
    return (isAttention(product) ? attentionKernels : gemmKernels)(
      productOf(step, product, surroundings),
      surroundings,
    );

  const length = (x: Reduction) => I.typical(extentOf(x.def.vars));
  const isLong = (x: Reduction) => length(x) > (sizeOf(x.free) < sizeOf(step.vars) ? SHORT_ROW : SMALL_WINDOW);
  const [main] = reductions.filter(isLong).sort((a, b) => length(b) - length(a));
  const shader = new Shader(step, surroundings);
  return [main && !step.when && !step.combine ? reduceKernel(shader, main) : mapKernel(shader)];
}

/** Like `generate`, but the many steps of a recurrence get their offsets as uniforms. */
function shiftingGenerator(surroundings: Surroundings): (step: Step) => Kernel[] {
  const copies = new Map<string, Set<string>>();
  return (step) => {
    const kernels = generate(step, surroundings);
    const { code } = kernels[0];
    const outline = code.replace(OFFSETS, "");
    const seen = copies.get(outline) ?? new Set();
    if (seen.size < MOST_SHIFTED_COPIES) copies.set(outline, seen.add(code));
    return seen.has(code) ? kernels : generate(step, { ...surroundings, shifts: true });
  };
}

/** A function from a step to its kernels, which generates each distinct one once. */
export function kernelGenerator(surroundings: Surroundings): (step: Step) => Kernel[] {
  const made = new Map<string, { kernels: Kernel[]; tensors: Tensor[] }>();
  const generateNew = shiftingGenerator(surroundings);
  return (step) => {
    const { text, tensors } = signatureOf(step, surroundings.layout);
    const model = made.get(text) ?? { kernels: generateNew(step), tensors };
    made.set(text, model);
    const renamed = new Map(model.tensors.map((tensor, i) => [tensor, tensors[i]]));
    for (const { target } of model.kernels)
      if (!renamed.has(target)) renamed.set(target, new Tensor(target.shape, target.dtype, target.source));
    const rename = (tensor: Tensor) => renamed.get(tensor) as Tensor;
    return model.kernels.map((kernel) => ({
      ...kernel,
      target: rename(kernel.target),
      reads: kernel.reads.map(rename),
    }));
  };
}
