// A run that fails on the GPU has written its state all the same, so nothing that follows from that state is an answer.
import { WebPteError } from "../errors.js";
import type { Plan } from "../plan/plan.js";

const reachedTheGpu = ({ code }: WebPteError): boolean => code === "bad-input" || code === "gpu";

export class StateGuard {
  /** Whether a run that was submitted so far has spoiled the state. A later run may finish before this is known. */
  private spoiled = Promise.resolve(false);

  /** Takes each run as it is submitted. */
  watch<T>({ usesState, writesState }: Plan, run: Promise<T>): Promise<T> {
    if (!usesState) return run;
    const outcomes = Promise.all([this.spoiled, run.then(() => false, reachedTheGpu)]);
    if (writesState) this.spoiled = outcomes.then(([before, now]) => before || now);
    return outcomes.then(([before]) => {
      if (!before) return run;
      throw new WebPteError("bad-input", "An earlier run failed, and left the model's state undefined. Call reset().");
    });
  }

  clear(): void {
    this.spoiled = Promise.resolve(false);
  }
}
