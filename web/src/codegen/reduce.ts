// Softmax, norms, pools and other work along rows.
import template from "../../../wgsl/reduce.wgsl";
import { Layout } from "../fuse/layout.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { LONG_SUM } from "../lower/reduce.js";
import { bindFlat, extentOf, type Reduction } from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import { inMemoryOrder, mainAddress, powerOfTwoAbove } from "./access.js";
import type { Profile } from "./profiles.js";
import type { Kernel, Shader } from "./shader.js";
import { addressOf, below, checkedOnlyIf, elementAt, parameter, store } from "./store.js";
import { shareOf, type Team, Teamwork } from "./team.js";

/** A lane's turns are unrolled up to here, which keeps a row in registers between its folds. */
const MOST_UNROLLED_TURNS = 4;
const MOST_UNROLLED_POSITIONS = 16;
/** A longer sum in one thread would lose accuracy. */
const LONGEST_SHARE = 1024;

function chooseTeam(rows: number, length: number, longest: number, contiguous: boolean, profile: Profile): Team {
  const forSpeed = profile.slowBarriers ? 1 : length / (contiguous ? 16 : 256);
  const forLength = powerOfTwoAbove(Math.max(forSpeed, Math.max(length, Math.min(longest, LONG_SUM)) / LONGEST_SHARE));
  const toFill = Math.min(powerOfTwoAbove(profile.threads / rows), powerOfTwoAbove(length / 4));
  // Rows that lie side by side share a workgroup, as many as leave enough workgroups.
  const abreast = rows >= 32 * profile.units ? 32 : rows >= 4 * profile.units ? 8 : 4;
  const neighbours = contiguous ? 1 : Math.min(powerOfTwoAbove(rows), abreast);
  const lanes = Math.min(profile.slowBarriers ? forLength : Math.max(forLength, toFill), 256 / neighbours);
  const threads = Math.max(lanes * neighbours, rows * lanes >= profile.threads ? 128 : 32);
  return {
    threads,
    lanes,
    stride: contiguous ? 1 : threads / lanes,
    subgroups: profile.subgroups && lanes === threads,
  };
}

/** `main` is the longest reduction. The variables that it depends on number the rows. */
export function reduceKernel(shader: Shader, main: Reduction): Kernel {
  const { step, surroundings } = shader;
  const source = mainAddress(main.args[0], surroundings.layout, main.def.vars);
  const rows = inMemoryOrder(main.free, source);
  const columns = inMemoryOrder(step.vars, addressOf(shader, step)).filter((v) => !rows.includes(v));
  const nearest = (vars: readonly Var[]) => Math.min(...vars.map((v) => Layout.stride(source, v) || Infinity));
  const contiguous = nearest(main.def.vars) <= nearest(rows);
  const rowCount = extentOf(rows);
  const length = Math.max(I.typical(extentOf(main.def.vars)), I.typical(extentOf(columns)));
  const team = chooseTeam(
    I.typical(rowCount),
    length,
    I.highest(extentOf(main.def.vars)),
    contiguous,
    surroundings.profile,
  );

  const groups = I.ceilDiv(rowCount, team.threads / team.lanes);
  // A folded grid has whole spare workgroups.
  const [rowVar, row] = parameter(I.highest(groups) > 65535 ? 2 ** 30 : I.mul(groups, team.threads / team.lanes));
  const [laneVar, lane] = parameter(team.lanes);
  const teamwork = new Teamwork(shader, team, lane);
  const realRow = below(row, rowCount);
  const value = checkedOnlyIf(teamwork.share(step.value, rows), realRow);
  const ofRow = bindFlat(rows, row);
  const { turns, positions } = shareOf(columns, team.lanes, lane, contiguous);
  const elements = (turn: Int) =>
    positions(turn).map(({ bindings, real }) =>
      elementAt(shader, new Map([...ofRow, ...bindings]), [realRow, real], value),
    );

  shader.define("compute(row: i32, lane: i32)", [rowVar, laneVar], (emitter) => {
    const unrolled =
      typeof turns === "number" &&
      turns <= MOST_UNROLLED_TURNS &&
      turns * positions(0).length <= MOST_UNROLLED_POSITIONS;
    const [turnVar, turn] = parameter(turns);
    const all = unrolled ? range(turns).flatMap(elements) : elements(turn);
    const values = all.map((each) => each.value);
    Teamwork.joinFirst(emitter, values);
    emitter.loops(unrolled ? [] : [turnVar], values, () => {
      // Loads that came after a branch would each wait for the one before.
      if (!unrolled && !value.checks) emitter.values(values);
      store(emitter, all);
    });
    return undefined;
  });
  teamwork.include();
  shader.include(template);
  return shader.finish("reduce", groups);
}
