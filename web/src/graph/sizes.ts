// The shapes that dynamic inputs may have, which exporter/sizes.py records beside ExecuTorch's upper bounds.
import type { Container } from "../format/container.js";
import type { Budget } from "../format/limits.js";
import { corrupt } from "../format/refusals.js";
import type { Method } from "./graph.js";

const KEY = "webpte.sizes.v1";

export async function readSizes(container: Container, methods: Method[], budget: Budget): Promise<void> {
  if (!container.has(KEY)) return;
  const { region } = container.named(KEY);
  budget.spend(region.size);
  const text = new TextDecoder().decode(await region.read());
  try {
    const recorded = new Map(Object.entries<Record<string, number[]>[]>(JSON.parse(text)));
    for (const { name, inputs, values } of methods) {
      for (const [position, sizes] of recorded.get(name)?.entries() ?? []) {
        const value = values[inputs[position]];
        if (!sizes || value.kind !== "tensor") continue;
        const { least, groups } = sizes;
        if ([least, groups].some((list) => list.length !== value.shape.length || !list.every(Number.isInteger)))
          throw new RangeError();
        Object.assign(value, { least, groups });
      }
    }
  } catch {
    throw corrupt("its record of the inputs' sizes is invalid");
  }
}
