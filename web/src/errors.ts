export type ErrorCode =
  | "bad-file" // not a readable .pte or .ptd
  | "unsupported" // a valid file that needs something we lack
  | "bad-input" // wrong inputs, or values that an op refuses
  | "limit" // past a stated limit, ours or the device's
  | "no-webgpu"
  | "gpu" // a shader, validation or memory error
  | "device-lost"
  | "network"
  | "aborted"
  | "disposed";

/** Every failure that a user can cause. */
export class WebPteError extends Error {
  override readonly name = "WebPteError";

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
