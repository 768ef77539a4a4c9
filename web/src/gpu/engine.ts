// Runs a program's methods: finds or compiles the plan for each run, and keeps runs in order.
import { WebPteError } from "../errors.js";
import type { Method, Program } from "../graph/graph.js";
import { missingOps } from "../lower/trace.js";
import type { RunFacts } from "../lower/unknowns.js";
import { compileInSteps, type Plan, type Target } from "../plan/plan.js";
import type { PlanInfo } from "../types.js";
import { Arena, storageBuffer } from "./buffers.js";
import type { Gpu } from "./device.js";
import type { Deliver, RunInput, RunOutput, RunTensor } from "./exchange.js";
import { Executable, type Resources } from "./executable.js";
import { Inbox } from "./inbox.js";
import {
  type Captured,
  captureDispatches,
  infoOf,
  isLaunched,
  type Run,
  type Timed,
  timeDispatches,
} from "./inspect.js";
import { Staging } from "./staging.js";
import { StateGuard } from "./state.js";
import { afterFlush } from "./wait.js";
import { Weights } from "./weights.js";

/** For each method, and one more for each value that a run reads back. The one used longest ago goes first. */
const MOST_PLANS = 32;

const factsOf = (inputs: readonly RunInput[]): RunFacts => ({
  inputs,
  readBack: [],
  seed: (Math.random() * 2 ** 31) | 0,
});

/** The caller may reuse its arrays as soon as it has made the call. */
const ownCopy = (input: RunInput): RunInput =>
  "data" in input ? ({ shape: input.shape, data: input.data.slice() } as RunInput) : input;

export class Engine {
  readonly state = new StateGuard();
  private readonly resources: Resources;
  private readonly target: Target;
  private readonly executables = new Map<Method, Executable[]>();
  /** Rejects if the GPU had no room even for the status word. */
  readonly allocated: Promise<void>;
  private queue: Promise<unknown> = Promise.resolve();
  private mostPlans = MOST_PLANS;
  private queued = 0;
  private disposed = false;

  constructor(program: Program, gpu: Gpu, { fusion = true }: { fusion?: boolean } = {}) {
    const missing = missingOps(program.methods);
    if (missing.length)
      throw new WebPteError("unsupported", `The model uses ops that webpte lacks: ${missing.join(", ")}.`);
    let status!: GPUBuffer;
    this.allocated = gpu.checked(() => {
      status = storageBuffer(gpu, 16);
    });
    this.allocated.catch(() => {});
    this.resources = {
      gpu,
      status,
      arena: new Arena(gpu),
      inbox: new Inbox(gpu),
      staging: new Staging(gpu),
      weights: new Weights(gpu, status),
    };
    const names = new Map<string, string>();
    const nameOf = (text: string) => names.get(text) ?? (names.set(text, `${names.size}`).get(text) as string);
    this.target = { profile: gpu.profile, limits: gpu.limits, fusion, nameOf };
  }

  /** Compiles the plan for such inputs, and uploads its weights. */
  async prepare(method: Method, inputs: readonly RunInput[]): Promise<void> {
    await this.inTurn(() => this.planFor(method, factsOf(inputs)));
  }

  run(method: Method, inputs: readonly RunInput[], deliver?: Deliver): Promise<RunOutput[]> {
    const ready = this.queued || this.disposed ? undefined : this.find(method, factsOf(inputs));
    if (ready && !ready.executable.plan.partial) return this.start({ ...ready, inputs }, deliver);
    // The turn ends with the submit: the next run needn't wait for this one's read-back.
    const started = this.withRun(method, inputs, (run) => [this.start(run, deliver)]);
    return started.then(([outputs]) => outputs);
  }

  describe(method: Method, inputs: readonly RunInput[]): Promise<PlanInfo> {
    return this.inTurn(async () => {
      const { executable, unknowns } = await this.planFor(method, factsOf(inputs));
      const { perRun, memory } = executable.plan;
      const activations = executable.activationBytes(unknowns).reduce((a, b) => a + b, 0);
      return {
        dispatches: perRun.filter((each) => isLaunched(each, unknowns)).map((dispatch) => infoOf(dispatch, unknowns)),
        pipelines: new Set(perRun.map((dispatch) => dispatch.code)).size,
        bytes: { ...this.resources.weights.bytes, activations, livePeak: memory.livePeak },
      };
    });
  }

  profile(method: Method, inputs: readonly RunInput[]): Promise<Timed[]> {
    return this.withRun(method, inputs, (run) => this.guarded(run, timeDispatches(this.resources, run)));
  }

  /** Runs the method, and gives every tensor that it stores. */
  trace(method: Method, inputs: readonly RunInput[]): Promise<Captured[]> {
    return this.withRun(method, inputs, (run) => this.guarded(run, captureDispatches(this.resources, run)));
  }

  reset(): Promise<void> {
    return this.inTurn(async () => {
      await this.resources.gpu.checked(() => this.resources.weights.reset());
      this.state.clear();
    });
  }

  /** Runs that are on the GPU finish; those still waiting for their turn are rejected. */
  dispose(): void {
    this.disposed = true;
    if (!this.queued) this.release();
  }

  private release(): void {
    const { arena, inbox, staging, weights, status } = this.resources;
    for (const executable of [...this.executables.values()].flat()) executable.sequence.dispose();
    this.executables.clear();
    arena.clear();
    inbox.dispose();
    staging.dispose();
    weights.dispose();
    status?.destroy();
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    this.queued++;
    const done = this.queue
      .then(() => {
        if (this.disposed) throw new WebPteError("disposed", "The model has been disposed of. Load it again.");
        return work();
      })
      .finally(() => {
        if (--this.queued === 0 && this.disposed) this.release();
      });
    this.queue = done.catch(() => {});
    return done;
  }

  private start(run: Run, deliver?: Deliver): Promise<RunOutput[]> {
    const outputs = this.resources.gpu.checked(() => run.executable.run(run.unknowns, run.inputs, deliver));
    return this.guarded(run, outputs);
  }

  /** Keeps the failure of some work on the GPU from affecting later runs unnoticed. */
  private guarded<T>({ executable }: Run, work: Promise<T>): Promise<T> {
    work.catch((error) => {
      // A buffer that couldn't be allocated would fail every later run, however small.
      if (error.code === "gpu") this.resources.arena.clear();
    });
    return this.state.watch(executable.plan, work);
  }

  /** Takes a turn, reads back the values that the method's shapes and branches depend on, and hands over the last plan. */
  private withRun<T>(method: Method, given: readonly RunInput[], use: (run: Run) => T | Promise<T>): Promise<T> {
    const inputs = given.map(ownCopy);
    return this.inTurn(async () => {
      for (let facts = factsOf(inputs); ; ) {
        const run = { ...(await this.planFor(method, facts)), inputs };
        if (!run.executable.plan.partial) return use(run);
        const [{ data = [] }] = (await this.start(run)) as RunTensor[];
        facts = { ...facts, readBack: [...facts.readBack, data[0]] };
      }
    });
  }

  private find(method: Method, facts: RunFacts): Omit<Run, "inputs"> | undefined {
    const all = this.executables.get(method) ?? [];
    for (const [i, executable] of all.entries()) {
      const unknowns = executable.plan.match(facts);
      if (!unknowns) continue;
      if (i > 0) all.unshift(...all.splice(i, 1));
      return { executable, unknowns };
    }
    return undefined;
  }

  private async compile(method: Method, facts: RunFacts): Promise<Plan> {
    const steps = compileInSteps(method, facts, this.target);
    for (let next = steps.next(); ; next = steps.next()) {
      if (next.done) return next.value;
      // A failure is reported when the plan asks for the pipeline.
      this.resources.gpu.pipelines.get(next.value).catch(() => {});
      await afterFlush();
    }
  }

  private async planFor(method: Method, facts: RunFacts): Promise<Omit<Run, "inputs">> {
    const found = this.find(method, facts);
    if (found) return found;
    await this.allocated;
    const executable = new Executable(this.resources, await this.compile(method, facts));
    const all = this.executables.get(method) ?? [];
    const discard = (unwanted: Executable) => {
      unwanted.sequence.dispose();
      this.resources.weights.keepOnly([...this.executables.values()].flat().map((each) => each.plan));
    };
    try {
      await executable.prepare();
    } catch (error) {
      discard(executable);
      throw error;
    }
    this.mostPlans = Math.max(this.mostPlans, MOST_PLANS + facts.readBack.length);
    this.executables.set(method, [executable, ...all.slice(0, this.mostPlans - 1)]);
    all.slice(this.mostPlans - 1).forEach(discard);
    return { executable, unknowns: executable.plan.match(facts) as number[] };
  }
}
