// Fits the weights of web/src/codegen/cost.ts to the timings in the files that `python -m bench.tune` wrote.
import { readFileSync } from "node:fs";
import { estimate, type Tiling, WEIGHTS } from "../../web/src/codegen/cost.js";
import { PROFILES } from "../../web/src/codegen/profiles.js";
import { shapeOf } from "./problems.js";

type Timings = Record<string, { choice?: Tiling; us: number; error?: string }[]>;

const problems = process.argv
  .slice(2)
  .flatMap((file) => Object.entries(JSON.parse(readFileSync(file, "utf8")) as Timings))
  .filter(([problem]) => !problem.startsWith("attention"))
  .map(([problem, all]) => {
    const samples = all.flatMap(({ choice, us, error }) => (choice && !error ? [{ choice, us }] : []));
    return { problem, shape: shapeOf(problem), samples, best: Math.min(...samples.map((each) => each.us)) };
  });

/** Tilings near the best matter most. A problem's own offset is nearly free, as it changes no choice. */
function loss(weights: typeof WEIGHTS): number {
  let total = 0;
  for (const { shape, samples, best } of problems) {
    let [mass, sum, squares] = [0, 0, 0];
    for (const { choice, us } of samples) {
      const guess = estimate(choice, shape, PROFILES.discrete.units, weights);
      const [error, weight] = [Math.log(guess / us), (best / Math.min(us, Math.max(guess, best))) ** 2];
      [mass, sum, squares] = [mass + weight, sum + weight * error, squares + weight * error ** 2];
    }
    total += squares / mass - 0.8 * (sum / mass) ** 2;
  }
  return total / problems.length;
}

let [weights, least] = [WEIGHTS, loss(WEIGHTS)];
for (let factor = 2; factor > 1.02; factor **= 0.9)
  for (const name of Object.keys(weights) as (keyof typeof WEIGHTS)[])
    for (const change of [factor, 1 / factor]) {
      const tried = { ...weights, [name]: Number((weights[name] * change).toPrecision(3)) };
      if (loss(tried) < least) [weights, least] = [tried, loss(tried)];
    }

console.log(weights, `typical error ${Math.sqrt(least).toFixed(3)}`);
for (const { problem, shape, samples, best } of problems) {
  const cost = ({ choice }: (typeof samples)[0]) => estimate(choice, shape, PROFILES.discrete.units, weights);
  const [chosen] = samples.toSorted((a, b) => cost(a) - cost(b));
  console.log(
    problem.padEnd(24),
    `best ${best.toFixed(1)}, chosen ${chosen.us.toFixed(1)}, estimated ${cost(chosen).toFixed(1)}`,
  );
}
