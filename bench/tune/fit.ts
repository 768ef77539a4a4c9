// Fits the weights of web/src/codegen/cost.ts to the timings in the files that `python -m bench.tune` wrote.
import { readFileSync } from "node:fs";
import { WEIGHTS, type Weights } from "../../web/src/codegen/cost.js";
import { type Choice, estimator } from "./problems.js";

const PASSES = 4;

type Timings = Record<string, { choice?: Choice; us: number; error?: string }[]>;

const problems = process.argv
  .slice(2)
  .flatMap((file) => Object.entries(JSON.parse(readFileSync(file, "utf8")) as Timings))
  .map(([problem, all]) => {
    const samples = all.flatMap(({ choice, us, error }) => (choice && !error ? [{ choice, us }] : []));
    return { problem, estimate: estimator(problem), samples, best: Math.min(...samples.map((each) => each.us)) };
  });

/** The estimates' error, plus what is lost by choosing by them. Estimates that are close share the choice. */
function loss(weights: Weights): number {
  let total = 0;
  for (const { estimate, samples, best } of problems) {
    const guesses = samples.map(({ choice }) => estimate(choice, weights));
    const least = Math.min(...guesses);
    let [squares, chances, regret] = [0, 0, 0];
    for (const [i, { us }] of samples.entries()) {
      const chance = (least / guesses[i]) ** 50;
      squares += Math.log(guesses[i] / us) ** 2;
      chances += chance;
      regret += chance * Math.log(us / best);
    }
    total += squares / samples.length + (regret / chances) * Math.log10(best);
  }
  return total / problems.length;
}

let [weights, least] = [WEIGHTS, loss(WEIGHTS)];
// Each pass starts with long strides again, to get out of the last one's hollow.
for (let pass = 0; pass < PASSES; pass++)
  for (let factor = 2; factor > 1.02; factor **= 0.9)
    for (const name of Object.keys(weights) as (keyof Weights)[])
      for (const change of [factor, 1 / factor]) {
        const tried = { ...weights, [name]: Number((weights[name] * change).toPrecision(3)) };
        const lost = loss(tried);
        if (lost < least) [weights, least] = [tried, lost];
      }

console.log(weights, `loss ${least.toFixed(3)}`);
for (const { problem, estimate, samples, best } of problems) {
  const cost = ({ choice }: (typeof samples)[0]) => estimate(choice, weights);
  const [chosen] = samples.toSorted((a, b) => cost(a) - cost(b));
  console.log(
    problem.padEnd(24),
    `best ${best.toFixed(1)}, chosen ${chosen.us.toFixed(1)}, estimated ${cost(chosen).toFixed(1)}`,
  );
}
