export { clearCache } from "./api/cache.js";
export * from "./api/load.js";
export type { ModelMethod } from "./api/method.js";
export type { Model } from "./api/model.js";
export { type ErrorCode, WebPteError } from "./errors.js";
export type * from "./types.js";
