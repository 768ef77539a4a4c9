import { type DelegateBlob, openBlob, openContainer } from "../format/container.js";
import { items } from "../format/flatbuffer.js";
import { Budget } from "../format/limits.js";
import { corrupt, quote, unsupported } from "../format/refusals.js";
import type { ByteSource } from "../format/source.js";
import { type Delegate, MethodBuilder } from "./builder.js";
import { Constants } from "./constants.js";
import type { Program } from "./graph.js";
import { readMethod } from "./method.js";
import { readSizes } from "./sizes.js";
import { vulkan } from "./vulkan.js";
import { xnnpack } from "./xnnpack.js";

const DELEGATES = new Map<string, Delegate>([
  ["VulkanBackend", vulkan],
  ["XnnpackBackend", xnnpack],
]);

/**
 * Translates a .pte file and its .ptd files into one graph, with delegates inlined. Every index in the result is in
 * range. Weights are not read.
 */
export async function readProgram(pte: ByteSource, data: ByteSource[]): Promise<Program> {
  const budget = new Budget();
  const container = await openContainer(pte, data, budget);
  const constants = new Constants();
  const program: Program = { methods: [], delegates: {} };
  const blobs = new Map<string, Promise<DelegateBlob>>();

  for (const plan of items(container.program, "executionPlan")) {
    const delegates = items(plan, "delegates").map(async (entry) => {
      const id = entry.id() ?? "";
      const delegate = DELEGATES.get(id);
      if (!delegate) throw unsupported(`The model was compiled for the delegate ${quote(id)}, which webpte can't read`);
      program.delegates[id] = (program.delegates[id] ?? 0) + 1;
      const region = container.delegate(entry);
      const blob = blobs.get(id + region.key) ?? openBlob(region, delegate.tags, budget);
      blobs.set(id + region.key, blob);
      return { delegate, blob: await blob };
    });
    const opened = await Promise.all(delegates);
    program.methods.push(readMethod(plan, new MethodBuilder(plan.name() ?? "", container, constants, budget), opened));
  }
  if (!program.methods.length) throw corrupt("it has no methods");
  await Promise.all([constants.readSmall(), readSizes(container, program.methods, budget)]);
  return program;
}
