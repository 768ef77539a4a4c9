// Gives each activation a buffer, reusing whole buffers by lifetime.
import type { Kernel } from "../codegen/shader.js";
import type { Int } from "../lower/int.js";
import * as I from "../lower/int.js";
import type { Tensor } from "../lower/tensor.js";

/** One word for each element, padded to whole quads. */
export const bytesFor = (elements: number): number => 16 * Math.max(Math.ceil(elements / 4), 1);

export interface Memory {
  slotOf: Map<Tensor, number>;
  /** For each buffer, largest first, the element counts of the tensors that take turns in it. */
  slots: Int[][];
  /** The most bytes that are alive at once, in the run that was compiled. */
  livePeak: number;
}

interface Life {
  tensor: Tensor;
  bytes: number;
  first: number;
  last: number;
}

function livesOf(kernels: readonly Kernel[], outputs: readonly Tensor[], isActivation: (x: Tensor) => boolean): Life[] {
  const lives = new Map<Tensor, Life>();
  const touch = (tensor: Tensor, time: number) => {
    if (!isActivation(tensor)) return;
    const first = lives.get(tensor)?.first ?? (tensor.source.kind === "input" ? 0 : time);
    lives.set(tensor, { tensor, bytes: bytesFor(I.hint(tensor.numel)), first, last: time });
  };
  for (const [time, { target, reads }] of kernels.entries())
    for (const tensor of [target, ...reads]) touch(tensor, time);
  for (const output of outputs) touch(output, kernels.length);
  return [...lives.values()];
}

export function assignBuffers(
  kernels: readonly Kernel[],
  outputs: readonly Tensor[],
  isActivation: (x: Tensor) => boolean,
): Memory {
  const lives = livesOf(kernels, outputs, isActivation).sort((a, b) => b.bytes - a.bytes);
  const alive = new Float64Array(kernels.length + 2);
  const buffers: { busy: Uint8Array; sizes: Set<Int> }[] = [];
  const slotOf = new Map<Tensor, number>();
  for (const { tensor, bytes, first, last } of lives) {
    let slot = buffers.findIndex(({ busy }) => !busy[first] && !busy.subarray(first, last + 1).includes(1));
    if (slot < 0) slot = buffers.push({ busy: new Uint8Array(kernels.length + 1), sizes: new Set() }) - 1;
    buffers[slot].busy.fill(1, first, last + 1);
    buffers[slot].sizes.add(tensor.numel);
    slotOf.set(tensor, slot);
    alive[first] += bytes;
    alive[last + 1] -= bytes;
  }
  let [now, livePeak] = [0, 0];
  for (const change of alive) {
    now += change;
    livePeak = Math.max(livePeak, now);
  }
  return { slotOf, slots: buffers.map(({ sizes }) => [...sizes]), livePeak };
}
