import type { OpTable } from "../op.js";

export const TRAINING: OpTable = {};
