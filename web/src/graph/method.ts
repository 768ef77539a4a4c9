// The front end for a method's top-level instructions.
import type { DelegateBlob } from "../format/container.js";
import { items, member } from "../format/flatbuffer.js";
import * as fb from "../format/generated/program.js";
import { corrupt, newerSchema, present, unsupported } from "../format/refusals.js";
import { type Delegate, elementCount, isRef, type MethodBuilder } from "./builder.js";
import { COMPLEX64, FLOAT32, FLOAT64, MAY_GIVE_FLOAT64, MAY_USE_COMPLEX, refuseFloat64 } from "./dtypes.js";
import type { Jump, Method } from "./graph.js";
import { checkLoops } from "./loops.js";
import { isInPlace, mutatedArguments, opName } from "./names.js";
import { leafKeys } from "./pytree.js";
import { Registers } from "./registers.js";

export interface OpenDelegate {
  delegate: Delegate;
  blob: DelegateBlob;
}

type Step =
  | { kind: "kernel"; op: string; args: number[] }
  | { kind: "delegate"; index: number; args: number[] }
  | { kind: "move" | "jump"; args: [number, number] }
  | { kind: "free"; args: [] };

function decode(instruction: fb.Instruction, ops: string[]): Step {
  const kind = instruction.instrArgsType();
  const read = <T>(table: T): T | null => instruction.instrArgs(table);
  switch (kind) {
    case fb.InstructionArguments.KernelCall: {
      const call = member(fb.KernelCall, read);
      return { kind: "kernel", op: present(ops[call.opIndex()], "an op"), args: items(call, "args") };
    }
    case fb.InstructionArguments.DelegateCall: {
      const call = member(fb.DelegateCall, read);
      return { kind: "delegate", index: call.delegateIndex(), args: items(call, "args") };
    }
    case fb.InstructionArguments.MoveCall: {
      const move = member(fb.MoveCall, read);
      return { kind: "move", args: [move.moveFrom(), move.moveTo()] };
    }
    case fb.InstructionArguments.JumpFalseCall: {
      const jump = member(fb.JumpFalseCall, read);
      return { kind: "jump", args: [jump.condValueIndex(), jump.destinationInstruction()] };
    }
    case fb.InstructionArguments.FreeCall:
      return { kind: "free", args: [] };
    default:
      throw newerSchema(`an instruction of kind ${kind}`);
  }
}

/** A call's arguments are its inputs, its out tensors if it has any, and its result. */
function splitArguments(op: string, args: number[], registers: Registers): { inputs: number[]; results: number[] } {
  const result = present(args.at(-1), "an op's result");
  const results = registers.flatten(result);
  const rest = args.slice(0, -1);
  if (isInPlace(op) && rest[0] === result && (rest.length === 1 || rest.at(-1) !== result)) {
    return { inputs: rest, results };
  }
  if (op === "copy_" || !rest.length || op.startsWith("prim.")) return { inputs: rest, results };
  const same = (outs: number[]) => outs.length === results.length && outs.every((out, i) => out === results[i]);
  if (same(registers.flatten(rest[rest.length - 1]))) return { inputs: rest.slice(0, -1), results };
  return { inputs: same(rest.slice(-results.length)) ? rest.slice(0, -results.length) : rest, results };
}

function checkDtypes(op: string, inputs: number[], results: number[], registers: Registers): void {
  const typeOf = (index: number) => registers.tensor(index)?.table.scalarType() as number | undefined;
  // Ordinary float32 exports pass Python's numbers around as float64 tensors of one element.
  const wide = (index: number) => typeOf(index) === FLOAT64 && elementCount(registers.tensor(index)?.shape ?? []) > 1;
  const widens = op === "_to_copy" && inputs.length > 0 && typeOf(inputs[0]) === FLOAT32;
  if (results.some(wide) && !widens && !MAY_GIVE_FLOAT64.test(op)) throw refuseFloat64(`in ${op}`);
  const complex = (index: number) => index !== -1 && typeOf(index) === COMPLEX64;
  if (
    (results.some(complex) || inputs.flatMap((i) => registers.flatten(i)).some(complex)) &&
    !MAY_USE_COMPLEX.test(op)
  ) {
    const cure = "Apply torch.view_as_real first, work on the pairs of floats, and export again.";
    throw unsupported(`The model applies ${op} to a complex tensor`, cure);
  }
}

function kernel(builder: MethodBuilder, registers: Registers, op: string, args: number[]): void {
  if (op === "prim.et_copy_index") {
    if (args.length !== 3) throw corrupt(`${op} has ${args.length} arguments`);
    const rest = args.slice(1).map((index) => registers.read(index));
    const stack = registers.write(args[0]);
    builder.call(op, [stack, ...rest], stack);
    return;
  }
  const { inputs, results } = splitArguments(op, args, registers);
  checkDtypes(op, inputs, results, registers);
  if (op === "copy_" && inputs.length > 1 && !registers.holds(inputs[0])) {
    // A scan starts its carry with a copy into fresh memory.
    builder.call("clone", [registers.read(inputs[1])], registers.write(inputs[0]));
    return;
  }
  const values = registers.operands(op, inputs);
  const [self] = values;
  if (isInPlace(op) && isRef(self)) {
    builder.call(op, values, self);
    registers.writeThrough(inputs[0]);
    if (results[0] !== inputs[0]) builder.convey(self, registers.write(results[0]));
    return;
  }
  builder.call(op, values, ...results.map((index) => registers.write(index)));
  for (const position of mutatedArguments(op)) if (position < inputs.length) registers.writeThrough(inputs[position]);
}

function updatedValues(steps: Step[]): Set<number> {
  const calls = steps.filter((step) => step.kind === "kernel");
  const made = new Set(calls.filter(({ op }) => !mutatedArguments(op).length).map(({ args }) => args.at(-1)));
  const changed = calls.flatMap(({ op, args }) => mutatedArguments(op).map((position) => args[position]));
  return new Set(changed.filter((index) => !made.has(index)));
}

export function readMethod(plan: fb.ExecutionPlan, builder: MethodBuilder, delegates: OpenDelegate[]): Method {
  const ops = items(plan, "operators").map((operator) => {
    const [namespace, name = ""] = (operator.name() ?? "").split("::");
    return opName(namespace, name);
  });
  const chains = items(plan, "chains");
  if (chains.length !== 1) throw newerSchema(`a method with ${chains.length} chains`);
  const steps = items(chains[0], "instructions").map((instruction) => decode(instruction, ops));
  // A loop's counter is read before it is written.
  const results = steps.flatMap((step) => (step.kind === "kernel" || step.kind === "move" ? step.args.slice(-1) : []));
  const registers = new Registers(builder, plan, new Set(results), updatedValues(steps));

  const [inputIds, outputIds] = [items(plan, "inputs"), items(plan, "outputs")];
  if (
    [...inputIds, ...outputIds].some((index) => (registers.tensor(index)?.table.scalarType() as number) === FLOAT64)
  ) {
    throw refuseFloat64("for an input or output");
  }
  const inputs = inputIds.map((index) => registers.input(index).ref);
  const keys = leafKeys(plan.containerMetaType()?.encodedInpStr() ?? "");
  const inputNames = inputIds.map((index, position) => registers.tensor(index)?.name ?? keys[position]);

  const starts: number[] = [];
  const jumps: Jump[] = [];
  for (const step of steps) {
    starts.push(builder.instructions.length);
    if (step.kind === "kernel") {
      kernel(builder, registers, step.op, step.args);
    } else if (step.kind === "delegate") {
      const { delegate, blob } = present(delegates[step.index], "a delegate");
      const slots = step.args.map((index) => registers.slot(index));
      delegate.inline(builder, blob, slots);
    } else if (step.kind === "move") {
      builder.emit({ kind: "move", from: registers.read(step.args[0]), to: registers.write(step.args[1]).ref });
    } else if (step.kind === "jump") {
      const unless = registers.read(step.args[0]);
      if (typeof unless !== "boolean" && !isRef(unless)) throw corrupt("a jump has no condition");
      const jump: Jump = { kind: "jump", unless, target: step.args[1] };
      jumps.push(jump);
      builder.emit(jump);
    }
  }
  starts.push(builder.instructions.length);
  for (const jump of jumps) jump.target = present(starts[jump.target], "the target of a jump");
  checkLoops(builder.instructions, builder.budget);

  const outputs = outputIds.map((index) => registers.read(index));
  const { name, values, instructions } = builder;
  return { name, values, inputs, inputNames, outputs, instructions };
}
