// The op table. An entry says what an op computes, and never mentions a buffer or a workgroup.
import type { OpTable } from "../op.js";
import { ARITHMETIC } from "./arithmetic.js";
import { BAGS } from "./bags.js";
import { CREATION } from "./creation.js";
import { FOURIER } from "./fourier.js";
import { GRADIENTS } from "./gradients.js";
import { INDEXING } from "./indexing.js";
import { LINEAR } from "./linear.js";
import { LLM } from "./llm.js";
import { MATH } from "./math.js";
import { NORMS } from "./norms.js";
import { ORDERING } from "./ordering.js";
import { POOLING } from "./pooling.js";
import { QUANTIZED } from "./quantized.js";
import { RANDOM } from "./random.js";
import { REDUCTIONS } from "./reductions.js";
import { RESAMPLING } from "./resampling.js";
import { SCALARS } from "./scalars.js";
import { SCATTER } from "./scatter.js";
import { SHAPES } from "./shapes.js";
import { TRAINING } from "./training.js";
import { VULKAN } from "./vulkan.js";
import { XNNPACK } from "./xnnpack.js";

export const OPS: OpTable = {
  ...ARITHMETIC,
  ...BAGS,
  ...CREATION,
  ...FOURIER,
  ...GRADIENTS,
  ...INDEXING,
  ...LINEAR,
  ...LLM,
  ...MATH,
  ...NORMS,
  ...ORDERING,
  ...POOLING,
  ...QUANTIZED,
  ...RANDOM,
  ...REDUCTIONS,
  ...RESAMPLING,
  ...SCALARS,
  ...SCATTER,
  ...SHAPES,
  ...TRAINING,
  ...VULKAN,
  ...XNNPACK,
};
