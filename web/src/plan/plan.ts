// Compiles a method, for one class of runs, into dispatches and the buffers between them.
import { kernelGenerator } from "../codegen/kernels.js";
import type { Profile } from "../codegen/profiles.js";
import type { Kernel } from "../codegen/shader.js";
import { signatureOf } from "../codegen/signature.js";
import { WebPteError } from "../errors.js";
import { fuse, type Schedule } from "../fuse/fuse.js";
import type { Limits, Step } from "../fuse/inline.js";
import type { Layout } from "../fuse/layout.js";
import type { Method } from "../graph/graph.js";
import { guardsHold } from "../lower/guards.js";
import { withInterning } from "../lower/intern.js";
import type { Traced } from "../lower/op.js";
import { extentOf } from "../lower/rewrite.js";
import { stored, Tensor } from "../lower/tensor.js";
import { trace } from "../lower/trace.js";
import { findUnknowns, type RunFacts } from "../lower/unknowns.js";
import { assignBuffers, type Memory } from "./memory.js";

export interface Target {
  profile: Profile;
  limits: Limits;
  fusion: boolean;
  /** A short name for a text, the same whenever the text is. */
  nameOf(text: string): string;
}

/** Its tensors are those that own the buffers. */
export interface Dispatch extends Kernel {
  step: Step;
  /** Whether it writes its step's target, rather than scratch. */
  final: boolean;
}

export interface Plan {
  /** The run's unknowns, if this plan is right for it. */
  match(facts: RunFacts): number[] | undefined;
  /** It ends early, with a value that the next plan needs. */
  partial: boolean;
  atLoad: Dispatch[];
  perRun: Dispatch[];
  /** Equal for constants with equal contents, across the plans of a program. */
  keyOf(constant: Tensor): string | undefined;
  results: Traced[];
  /** Which results are booleans: the host works them out as integers. */
  isFlag: boolean[];
  /** For each tensor among the results, in order, the one whose buffer holds it in row-major order. */
  outputs: Tensor[];
  memory: Memory;
  layout: Layout;
  /** The status word is an index into these, plus one. */
  problems: string[];
}

const tensorsIn = (x: Traced): Tensor[] => (Array.isArray(x) ? x.flatMap(tensorsIn) : x instanceof Tensor ? [x] : []);

function constantKeys({ atLoad, layout }: Schedule, nameOf: Target["nameOf"]): Plan["keyOf"] {
  const keys = new Map<Tensor, string>();
  const keyOf = (x: Tensor) => (x.source.kind === "constant" ? `${x.source.data.key} ${x.dtype}` : keys.get(x));
  for (const step of atLoad) {
    const { text, tensors } = signatureOf(step, layout);
    keys.set(step.target, nameOf(`${nameOf(text)} ${tensors.map(keyOf).join(";")}`));
  }
  return keyOf;
}

const onHost = ({ inputs }: RunFacts): string => inputs.map((input) => +!!input.data).join("");

export const compile = (method: Method, facts: RunFacts, { profile, limits, fusion, nameOf }: Target): Plan =>
  withInterning(() => {
    const traced = trace(method, facts, { ...limits, observe: fusion ? undefined : (x) => stored(x) });
    const schedule = fuse(tensorsIn(traced.outputs), traced.updates, limits);
    const { layout, owner } = schedule;
    const problems: string[] = [];
    const statusOf = (problem: string) => problems.indexOf(problem) + 1 || problems.push(problem);

    const dispatchesOf = (steps: readonly Step[], generic: boolean): Dispatch[] => {
      const generate = kernelGenerator({ layout, profile, statusOf, generic });
      const placed = (step: Step, kernel: Kernel): Dispatch => {
        if (kernel.reads.length + +kernel.checks > limits.reads + 1)
          throw new WebPteError("limit", `${step.origins[0]?.op} reads more tensors than this GPU can bind at once`);
        return {
          ...kernel,
          step,
          final: kernel.target === step.target,
          target: owner(kernel.target),
          reads: kernel.reads.map(owner),
        };
      };
      return steps.flatMap((step) =>
        extentOf(step.vars) === 0 ? [] : generate(step).map((kernel) => placed(step, kernel)),
      );
    };
    const [atLoad, perRun] = [dispatchesOf(schedule.atLoad, true), dispatchesOf(schedule.perRun, false)];
    const keyOf = constantKeys(schedule, nameOf);
    const outputs = schedule.outputs.map(owner);
    const memory = assignBuffers(perRun, outputs, (x) => x.source.kind !== "state" && !keyOf(x));

    const { slots, guards, partial } = traced;
    const isFlag = method.outputs.map((output) => {
      const value = output && typeof output === "object" && "ref" in output ? method.values[output.ref] : undefined;
      return !partial && value?.kind === "scalar" && value.type === "bool";
    });
    const [readsBack, inputsOnHost] = [facts.readBack.length, onHost(facts)];
    const match = (run: RunFacts) => {
      const unknowns = run.readBack.length === readsBack && onHost(run) === inputsOnHost && findUnknowns(slots, run);
      return unknowns && guardsHold(guards, unknowns) ? unknowns : undefined;
    };
    return {
      match,
      partial,
      atLoad,
      perRun,
      keyOf,
      results: traced.outputs,
      isFlag,
      outputs,
      memory,
      layout,
      problems,
    };
  });
