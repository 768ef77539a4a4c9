// Drops a copy where its source and its target can be one buffer: a cache is then updated in place.
import { isLoad } from "../lower/rewrite.js";
import type { Tensor } from "../lower/tensor.js";
import type { Step } from "./inline.js";
import type { Layout } from "./layout.js";

interface Surroundings {
  outputs: readonly Tensor[];
  nextStates: ReadonlyMap<Tensor, Tensor>;
  layout: Layout;
  isWeight(x: Tensor): boolean;
  readsOf(step: Step): Tensor[];
}

export function shareBuffers(
  steps: readonly Step[],
  { outputs, nextStates, layout, isWeight, readsOf }: Surroundings,
): { kept: Step[]; owner: (x: Tensor) => Tensor } {
  const owners = new Map<Tensor, Tensor>();
  const owner = (x: Tensor): Tensor => owners.get(x) ?? x;
  const lastRead = new Map<Tensor, number>();
  for (const [position, step] of steps.entries()) for (const read of readsOf(step)) lastRead.set(read, position);
  for (const output of outputs) lastRead.set(output, Infinity);

  const needsCopy = ({ copiesBase, target, index, value }: Step, position: number): boolean => {
    if (!copiesBase || !isLoad(value)) return true;
    const { tensor: base } = value.def;
    const buffer = owner(base);
    if (target.source.kind === "state") return buffer !== target;
    const sameBytes = layout.address(base, value.def.index) === layout.address(target, index);
    if (!sameBytes || base.numel !== target.numel || base.dtype !== target.dtype) return true;
    if (buffer.source.kind === "input" || isWeight(buffer)) return true;
    const overwrites = target.source.kind === "written" && target.source.writes.length > 0;
    if (overwrites && (lastRead.get(buffer) ?? 0) > position) return true;
    // A state's buffer takes its next contents at the end, so only what leads up to those may live in it.
    const next = nextStates.get(buffer);
    if (buffer.source.kind === "state" && !(next && (overwrites || target === next))) return true;
    owners.set(target, buffer);
    lastRead.set(buffer, Math.max(lastRead.get(buffer) ?? 0, lastRead.get(target) ?? 0));
    return false;
  };
  return { kept: steps.filter(needsCopy), owner };
}
