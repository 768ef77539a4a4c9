// What the two runtimes' entries have in common.

export type Column = "webpte" | "ort" | "ortOurWait";

/** A runtime that has loaded a workload and given a right first result. */
export interface Entry {
  /**
   * By task and column: does the work once, checks the result, and gives the time in ms. `round` picks the input.
   * A `brief` run is only a warm-up, and may stop early.
   */
  timers: Record<string, Partial<Record<Column, (round: number, brief?: boolean) => Promise<number>>>>;
  /** From the model's bytes in memory to the first result. */
  firstResultMs: number;
  /** The part of that time which went into starting the peer's WebAssembly. */
  startupMs?: number;
  /** The distance from the golden. */
  error?: number;
}

export async function timed<T>(action: () => Promise<T>): Promise<{ ms: number; result: T }> {
  const start = performance.now();
  const result = await action();
  return { ms: performance.now() - start, result };
}

export async function fetchBytes(url: string): Promise<Uint8Array<ArrayBuffer>> {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url}: HTTP ${response.status}`);
  return new Uint8Array(await response.arrayBuffer());
}

export const product = (shape: readonly number[]) => shape.reduce((a, b) => a * b, 1);

/** Fills `target` with copies of `block`. */
export function repeat<T extends Float32Array | Int32Array>(block: number[], target: T): T {
  target.set(block.slice(0, target.length));
  for (let filled = block.length; filled < target.length; filled *= 2) target.copyWithin(filled, 0, filled);
  return target;
}

export function mapValues<T, U>(record: Record<string, T>, change: (value: T) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
}
