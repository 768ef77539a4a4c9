import type { OpTable } from "../op.js";

export const QUANTIZED: OpTable = {};
