// ExecuTorch writes one kind of loop, for `map` and `scan`. Any other backward jump might never end.
import type { Budget } from "../format/limits.js";
import { newerSchema } from "../format/refusals.js";
import { isRef } from "./builder.js";
import type { Argument, Instruction, Jump } from "./graph.js";

const is = (argument: Argument, ref: number): boolean => isRef(argument) && argument.ref === ref;

const writes = (instruction: Instruction, ref: number): boolean =>
  instruction.kind === "call"
    ? instruction.outputs.includes(ref)
    : instruction.kind === "move" && instruction.to === ref;

/** Whether the body ends by adding 1 to a counter that it otherwise leaves alone, and comparing that with a size. */
function counts(body: Instruction[], { unless }: Jump): boolean {
  const [step, test] = body.slice(-2);
  if (step?.kind !== "call" || test?.kind !== "call" || step.op !== "prim.add" || test.op !== "prim.eq") return false;
  const [counter] = step.outputs;
  const advances =
    is(step.args[0], counter) && step.args[1] === 1 && body.filter((each) => writes(each, counter)).length === 1;
  return advances && is(test.args[0], counter) && is(unless, test.outputs[0]);
}

export function checkLoops(instructions: Instruction[], budget: Budget): void {
  for (const [at, jump] of instructions.entries()) {
    if (jump.kind !== "jump" || jump.target > at) continue;
    budget.spend(at - jump.target);
    if (!counts(instructions.slice(jump.target, at), jump)) throw newerSchema("a loop that doesn't count its trips");
  }
}
