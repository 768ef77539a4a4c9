// Compiles a method, for one class of runs, into dispatches and the buffers between them.
import { kernelGenerator } from "../codegen/kernels.js";
import type { Profile } from "../codegen/profiles.js";
import type { Kernel, Surroundings } from "../codegen/shader.js";
import { signatureOf } from "../codegen/signature.js";
import { WebPteError } from "../errors.js";
import { fuse, type Schedule } from "../fuse/fuse.js";
import type { Limits, Step } from "../fuse/inline.js";
import type { Layout } from "../fuse/layout.js";
import type { Argument, Method } from "../graph/graph.js";
import { guardsHold } from "../lower/guards.js";
import { withInterning } from "../lower/intern.js";
import type { Traced } from "../lower/op.js";
import { extentOf } from "../lower/rewrite.js";
import { stored, Tensor } from "../lower/tensor.js";
import { type Trace, trace } from "../lower/trace.js";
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
  usesState: boolean;
  writesState: boolean;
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

/** An export's Python scalars are 0-d constants, which PyTorch doesn't round to their dtype. */
const storedUnlessScalar = (x: Tensor): Tensor => (x.rank === 0 && x.at([]).constant !== undefined ? x : stored(x));

const isState = (x: Tensor): boolean => x.source.kind === "state";

const onHost = ({ inputs }: RunFacts): string => inputs.map((input) => +!!input.data).join("");

function* dispatchesOf(
  steps: readonly Step[],
  { owner }: Schedule,
  surroundings: Surroundings,
  limits: Limits,
): Generator<Kernel, Dispatch[]> {
  const generate = kernelGenerator(surroundings);
  const dispatches: Dispatch[] = [];
  for (const step of steps.filter((each) => extentOf(each.vars) !== 0))
    for (const kernel of generate(step)) {
      if (kernel.reads.length + +kernel.checks > limits.reads + 1)
        throw new WebPteError("limit", `${step.origins[0]?.op} reads more tensors than this GPU can bind at once`);
      const buffers = { target: owner(kernel.target), reads: kernel.reads.map(owner) };
      dispatches.push({ ...kernel, ...buffers, step, final: kernel.target === step.target });
      yield kernel;
    }
  return dispatches;
}

function matcher({ slots, guards }: Trace, facts: RunFacts): Plan["match"] {
  const [readsBack, inputsOnHost] = [facts.readBack.length, onHost(facts)];
  return (run) => {
    const unknowns = run.readBack.length === readsBack && onHost(run) === inputsOnHost && findUnknowns(slots, run);
    return unknowns && guardsHold(guards, unknowns) ? unknowns : undefined;
  };
}

function isFlag({ values }: Method, output: Argument): boolean {
  const value = output && typeof output === "object" && "ref" in output ? values[output.ref] : undefined;
  return value?.kind === "scalar" && value.type === "bool";
}

function* stages(
  method: Method,
  facts: RunFacts,
  { profile, limits, fusion, nameOf }: Target,
): Generator<Kernel, Plan> {
  const traced = trace(method, facts, { ...limits, observe: fusion ? undefined : storedUnlessScalar });
  const schedule = fuse(tensorsIn(traced.outputs), traced.updates, limits);
  const { layout } = schedule;
  const problems: string[] = [];
  const statusOf = (problem: string) => problems.indexOf(problem) + 1 || problems.push(problem);
  const atLoad = yield* dispatchesOf(schedule.atLoad, schedule, { layout, profile, statusOf, generic: true }, limits);
  const perRun = yield* dispatchesOf(schedule.perRun, schedule, { layout, profile, statusOf, generic: false }, limits);
  const keyOf = constantKeys(schedule, nameOf);
  const outputs = schedule.outputs.map(schedule.owner);
  return {
    match: matcher(traced, facts),
    partial: traced.partial,
    atLoad,
    perRun,
    usesState: outputs.some(isState) || perRun.some(({ target, reads }) => isState(target) || reads.some(isState)),
    writesState: perRun.some(({ target }) => isState(target)),
    keyOf,
    results: traced.outputs,
    isFlag: traced.partial ? [] : method.outputs.map((output) => isFlag(method, output)),
    outputs,
    memory: assignBuffers(perRun, outputs, (x) => !isState(x) && !keyOf(x)),
    layout,
    problems,
  };
}

/** Gives each kernel as it is generated, so that the browser can compile it meanwhile, and then the plan. */
export const compileInSteps = (method: Method, facts: RunFacts, target: Target): Generator<Kernel, Plan> =>
  withInterning(stages(method, facts, target));

export function compile(method: Method, facts: RunFacts, target: Target): Plan {
  const steps = compileInSteps(method, facts, target);
  let next = steps.next();
  while (!next.done) next = steps.next();
  return next.value;
}
