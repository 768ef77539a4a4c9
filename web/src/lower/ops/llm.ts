import type { OpTable } from "../op.js";

export const LLM: OpTable = {};
