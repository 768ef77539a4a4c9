// Shares reductions among the lanes of a team. Each lane folds its part, and a team function joins the parts.
import template from "../../../wgsl/team.wgsl";
import withSubgroups from "../../../wgsl/team_subgroup.wgsl";
import { type Expr, identity, op, type Reducer, reduceOver, type Type } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { bindFlat, extentOf, isReduction, nodesOf, type Reduction, rewriter, substitute } from "../lower/rewrite.js";
import { range } from "../lower/tensor.js";
import { inMemoryOrder, mainAddress } from "./access.js";
import { applied, type Emitter, merge } from "./emit.js";
import type { Shader } from "./shader.js";
import { below, checkedOnlyIf, parameter } from "./store.js";

export interface Team {
  threads: number;
  lanes: number;
  /** How many threads apart its lanes are. */
  stride: number;
  /** Whether it folds by subgroup. It is then the whole workgroup, and the kernel must call `join_team`. */
  subgroups?: boolean;
}

const PLAIN_MEMBER = `struct Member { @builtin(local_invocation_index) thread: u32 }
fn join_team(member: Member) { team_thread = member.thread; }`;
const SUBGROUP_MEMBER = `struct Member {
  @builtin(local_invocation_index) thread: u32, @builtin(subgroup_id) subgroup: u32, @builtin(num_subgroups) count: u32
}
var<private> team_subgroup: vec2u;
fn join_team(member: Member) { team_subgroup = vec2u(member.subgroup, member.count); }`;

function subgroupFold(reducer: Reducer, type: Type): string {
  const folded = `subgroup${reducer[0].toUpperCase()}${reducer.slice(1)}(x)`;
  const dropsNan = type === "f32" && (reducer === "max" || reducer === "min");
  return dropsNan ? `select(${folded}, from_bits(0x7fc00000u), subgroupAny(is_nan_f32(x)))` : folded;
}

/** Adds the functions `team_<reducer>_<type>`. The kernel must set `team_thread`, or call `join_team`. */
export function includeTeam(
  shader: Shader,
  { threads, lanes, stride, subgroups }: Team,
  folds: readonly [Reducer, Type][],
): void {
  const WAYS = 2 ** Math.floor(Math.log2(lanes) / 2);
  const constants = { THREADS: threads, LANES: lanes, STRIDE: stride, WAYS, SHARE: lanes / WAYS };
  shader.include("var<private> team_thread: u32;\nvar<workgroup> team_values: array<u32, 2 * THREADS>;", constants);
  shader.include(subgroups ? SUBGROUP_MEMBER : PLAIN_MEMBER);
  if (subgroups) shader.directives.push("enable subgroups;");
  for (const [name, [reducer, type]] of new Map(folds.map((fold) => [fold.join("_"), fold]))) {
    shader.include(
      `fn merge_${name}(a: ${type}, b: ${type}) -> ${type} { return ${applied(reducer, type, ["a", "b"])}; }`,
    );
    const text = (subgroups ? withSubgroups : template)
      .replace(/\bValue\b/g, type)
      .replace("gather(x)", subgroupFold(reducer, type));
    shader.include(text.replaceAll("merge(", `merge_${name}(`).replace("team_fold(", `team_${name}(`));
  }
}

/** A turn waits for memory once, so a long share that can't be read in vectors takes this many positions in each. */
const SPREAD = 8;

/** A lane's share of `vars`: `turns` turns, each with a few positions. */
export function shareOf(vars: readonly Var[], lanes: number, lane: Int, contiguous: boolean) {
  const count = extentOf(vars);
  const inVectors = contiguous && I.isMultiple(count, 4);
  const width = inVectors ? 4 : lanes > 1 && I.typical(count) >= 2 * SPREAD * lanes ? SPREAD : 1;
  const [laneStep, offsetStep] = inVectors ? [4, 1] : [1, lanes];
  const positions = (turn: Int) =>
    range(width)
      .map((offset) => I.add(I.mul(turn, lanes * width), I.mul(lane, laneStep), offset * offsetStep))
      .map((position) => ({ bindings: bindFlat(vars, position), real: below(position, count) }));
  return { turns: I.ceilDiv(count, lanes * width), positions };
}

export class Teamwork {
  private readonly folds: [Reducer, Type][] = [];

  constructor(
    private readonly shader: Shader,
    private readonly team: Team,
    private readonly lane: Int,
  ) {}

  /** `x` with the team doing each reduction that depends on `rows` alone. */
  share(x: Expr, rows: readonly Var[]): Expr {
    return rewriter((node, rebuild) =>
      isReduction(node) && node.free.every((v) => rows.includes(v))
        ? this.shared(node, rebuild(node.args[0]))
        : undefined,
    )(x);
  }

  /** Team functions have barriers, so they must be called before any branch. */
  static joinFirst(emitter: Emitter, roots: readonly Expr[]): void {
    const joins = nodesOf(roots).filter(({ def }) => def.kind === "op" && def.name.startsWith("team_"));
    for (const join of joins.sort((a, b) => a.id - b.id)) emitter.value(join);
  }

  include(): void {
    includeTeam(this.shader, this.team, this.folds);
  }

  private shared({ def: { reducer, vars }, type }: Reduction, body: Expr): Expr {
    const ordered = inMemoryOrder(vars, mainAddress(body, this.shader.surroundings.layout, vars));
    const { turns, positions } = shareOf(ordered, this.team.lanes, this.lane, this.team.stride === 1);
    const [v, turn] = parameter(turns);
    const terms = positions(turn).map(({ bindings, real }) => ({
      real,
      term: checkedOnlyIf(substitute(body, bindings), real),
    }));
    const [first, neutral] = [terms[0].real, identity(reducer, type)];
    const joined = terms
      .map(({ real, term }) => (real === first ? term : real.select(term, neutral)))
      .reduce((a, b) => merge(reducer, a, b));
    const part = reduceOver(reducer, turns === 1 ? [] : [v], first.select(joined, neutral));
    if (this.team.lanes === 1) return part;
    this.folds.push([reducer, type]);
    return op(`team_${reducer}_${type}`, type, [part]);
  }
}
