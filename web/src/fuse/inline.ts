// Decides which tensors are stored. From the results back, each tensor is either inlined into every kernel that
// reads it, or gets a kernel of its own. All its readers are known by then, with the index that each one uses.
import { type Expr, load } from "../lower/expr.js";
import type { Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { extentOf, isLoad, isReduction, type Load, type Reduction, rewriter } from "../lower/rewrite.js";
import {
  type Computed,
  expressionsOf,
  isTangled,
  type Origin,
  type Tensor,
  type Write,
  write,
} from "../lower/tensor.js";
import type { Dependencies } from "./order.js";
import type { Properties } from "./properties.js";
import { isAttention, isTiled, rolesOf, sizeOf } from "./roles.js";

/** One dispatch. */
export interface Step extends Write {
  target: Tensor;
  /** It copies the base of a written tensor, so it can go if the two share a buffer. */
  copiesBase: boolean;
  /** The calls that were fused into it. */
  origins: Origin[];
  /** The ops among them that may reject the run. */
  checkedBy: string[];
}

export interface Limits {
  /** How many tensors one kernel may read. */
  reads: number;
  largestBinding: number;
}

interface Kernel {
  step: Step;
  reads: Set<Tensor>;
  nodes: number;
  tiled: boolean;
  /** It is a product of one row and a matrix. */
  loneRow: boolean;
  /** The variables that its reductions depend on. */
  rows?: readonly Var[];
}

interface Place {
  kernel: Kernel;
  /** The loops around it. */
  scope: readonly Var[];
  /** Its index may be out of range, with the value then ignored. */
  masked: boolean;
  /** The cost of what is already repeated on the way here. */
  repeated: number;
}

type Use = Place & { load: Load };

/** What may be computed again at every read, in the units of `Property.cost`: a bias and a scale, say. */
const CHEAP = 8;
/** A norm reads its input three times. */
const MOST_READS_IN_A_KERNEL = 4;
/** Repeating this much work costs less than a dispatch does: about 4 µs on an H100. */
const WORK_OF_A_DISPATCH = 1 << 26;
const MOST_HOSTS = 2;
const MOST_NODES = 600;
/** A workgroup alone writes a row's results, so a few long rows would leave the GPU idle. */
const LONGEST_LONE_ROW = 16384;
/** From this size a `cat` is written piece by piece: reading pieces in vain would cost more than the dispatches. */
const LARGE_CAT = 1 << 22;
/** A product reads its factors many times over, so it gets a much smaller one stored. */
const LARGE_FACTOR_CAT = 1 << 18;

const sameVars = (a: readonly Var[], b: readonly Var[]) => a.length === b.length && a.every((v) => b.includes(v));

const isReadOnce = ({ free, def }: Load): boolean => sizeOf(free) <= I.hint(def.tensor.numel);

/** Whether a kernel over `vars` keeps the GPU busy with a workgroup for each value of `perRow`. */
const fillsDevice = (vars: readonly Var[], perRow: Expr): boolean =>
  sizeOf(vars.filter((v) => !perRow.free.includes(v))) <= LONGEST_LONE_ROW || sizeOf(perRow.free) >= 256;

class Inliner {
  private readonly uses = new Map<Tensor, Use[]>();
  private readonly inlined = new Map<Expr, Expr>();
  private readonly kernels: Kernel[] = [];

  constructor(
    private readonly dependencies: Dependencies,
    private readonly properties: Properties,
    private readonly limits: Limits,
  ) {}

  steps(roots: ReadonlySet<Tensor>): Step[] {
    for (const tensor of this.dependencies.tensors.toReversed()) {
      const uses = this.uses.get(tensor) ?? [];
      if (uses.length === 0 && !roots.has(tensor)) continue;
      if (tensor.source.kind === "computed" && this.shouldInline(tensor, tensor.source, uses))
        this.inline(tensor, uses);
      else this.store(tensor);
    }
    const resolve = rewriter((x, rebuild) => {
      const rule = this.inlined.get(x);
      return rule && rebuild(rule);
    });
    const resolveAtom = (atom: I.Atom) =>
      atom.kind === "value" ? I.ofValue(resolve(atom.expr), atom.lo, atom.hi) : undefined;
    return this.kernels.toReversed().map(({ step }) => ({
      ...step,
      index: step.index.map((i) => (I.isIndirect(i) ? I.mapAtoms(i, resolveAtom) : i)),
      value: resolve(step.value),
      when: step.when && resolve(step.when),
    }));
  }

  private store(target: Tensor): void {
    const { source } = target;
    if (source.kind === "written") {
      for (const each of source.writes.toReversed()) this.addKernel(target, each);
      const { base } = source;
      const copy = base && write(target.shape, (index) => ({ index, value: load(base, index) }));
      if (copy) this.addKernel(target, copy, true);
    } else if (source.kind === "computed") {
      const writes = source.pieces && this.prefersPieces(target) ? source.pieces : [source];
      for (const each of writes.toReversed()) this.addKernel(target, each);
    }
  }

  private prefersPieces(tensor: Tensor): boolean {
    const { inputs, users } = this.dependencies;
    const hosted = inputs.get(tensor)?.filter((x) => this.properties.of(x).ends && users.get(x)?.length === 1) ?? [];
    return I.hint(tensor.numel) >= LARGE_CAT || hosted.length > 1;
  }

  private addKernel(target: Tensor, { vars, index, value, when, combine }: Write, copiesBase = false): void {
    const step = { target, vars, index, value, when, combine, copiesBase, origins: [], checkedBy: [] };
    this.credit(step, target);
    const kernel: Kernel = { step, reads: new Set(), nodes: 0, tiled: false, loneRow: false };
    this.kernels.push(kernel);
    for (const x of expressionsOf(step))
      this.register(x, { kernel, scope: vars, masked: !!when && x !== when, repeated: 0 });
  }

  /** Notes every load under `root`, and the kind of kernel that its reductions call for. */
  private register(root: Expr, start: Place): void {
    const { kernel } = start;
    const seen = new Map<Expr, boolean>();
    const visit = (x: Expr, place: Place): void => {
      if (seen.get(x) === true || seen.get(x) === place.masked) return;
      seen.set(x, place.masked);
      kernel.nodes++;
      if (isLoad(x)) this.addUse({ ...place, load: x });
      const inside = isReduction(x) ? { ...place, scope: [...x.free, ...x.def.vars] } : place;
      if (isReduction(x) && x.free.every((v) => kernel.step.vars.includes(v))) {
        const tiled = isTiled(kernel.step.vars, x);
        kernel.tiled ||= tiled;
        kernel.loneRow ||=
          tiled && !isAttention(x) && rolesOf(kernel.step.vars, x).right.length === kernel.step.vars.length;
        kernel.rows ??= x.free;
      }
      for (const [i, arg] of x.args.entries()) visit(arg, x.is("mask") && i > 0 ? { ...inside, masked: true } : inside);
      for (const value of x.indirect) visit(value, place);
    };
    visit(root, start);
  }

  private addUse(use: Use): void {
    const { tensor } = use.load.def;
    const uses = this.uses.get(tensor) ?? [];
    const same = uses.find((each) => each.load === use.load && each.kernel === use.kernel);
    if (same) same.masked ||= use.masked;
    else uses.push(use);
    this.uses.set(tensor, uses);
    use.kernel.reads.add(tensor);
  }

  private inline(tensor: Tensor, uses: readonly Use[]): void {
    for (const use of uses) {
      const rule = tensor.expand(use.load.def.index);
      this.inlined.set(use.load, rule);
      use.kernel.reads.delete(tensor);
      this.credit(use.kernel.step, tensor);
      const again = uses.length > 1 || !this.readsOnce(tensor, use);
      this.register(rule, { ...use, repeated: use.repeated + (again ? this.properties.of(tensor).cost : 0) });
    }
  }

  private credit({ origins, checkedBy }: Step, tensor: Tensor): void {
    if (!tensor.origin) return;
    origins.push(tensor.origin);
    if (this.properties.of(tensor).checks && !checkedBy.includes(tensor.origin.op)) checkedBy.push(tensor.origin.op);
  }

  private readsOnce(tensor: Tensor, { scope }: Use): boolean {
    return sizeOf(scope) <= I.hint(tensor.numel);
  }

  private shouldInline(tensor: Tensor, source: Computed, uses: readonly Use[]): boolean {
    const { constant, ends, chainCost, nodes, checks, reductions } = this.properties.of(tensor);
    const inputs = this.dependencies.inputs.get(tensor) ?? [];
    // A packed weight is never stored unpacked, so it takes a binding for each of its parts.
    const bound = (x: Tensor): Tensor[] =>
      x === tensor ? [] : this.properties.unpacks(x) ? (this.dependencies.inputs.get(x) ?? []).flatMap(bound) : [x];
    const fits = ({ kernel }: Use) =>
      new Set([...kernel.reads, ...inputs].flatMap(bound)).size <= this.limits.reads &&
      kernel.nodes + nodes <= MOST_NODES;
    if (source.keep || !uses.every(fits) || (checks && uses.some((use) => use.masked))) return false;
    const tooLarge = 4 * I.hint(tensor.numel) > this.limits.largestBinding;
    if (this.properties.unpacks(tensor) || (tooLarge && reductions.length === 0)) return true;
    if (uses.some((use) => isTangled(use.load))) return false;
    const largeCat = uses.some((use) => use.kernel.tiled) ? LARGE_FACTOR_CAT : LARGE_CAT;
    if (source.pieces && I.hint(tensor.numel) >= largeCat) return false;
    const atLoad = (use: Use) => this.properties.of(use.kernel.step.target).constant;
    if (constant && inputs.length > 0 && !isLoad(source.value) && !uses.every(atLoad)) return false;

    const hosts = new Set(uses.map((use) => use.kernel)).size;
    if (ends && hosts <= MOST_HOSTS && uses.every((use) => this.isPrologue(tensor, use))) return true;
    if (ends) return uses.length === 1 && this.canHost(tensor, source, uses[0]);
    if (this.wouldPartFromStatistics(tensor, uses)) return false;
    const oneKernel = uses.length <= MOST_READS_IN_A_KERNEL && uses.every((use) => use.kernel === uses[0].kernel);
    if (oneKernel && uses.every((use) => this.readsOnce(tensor, use))) return true;
    if (uses.every((use) => use.repeated + chainCost <= CHEAP)) return true;
    const work = uses.reduce((sum, use) => sum + I.typical(extentOf(use.scope)) * (use.repeated + chainCost), 0);
    return hosts <= MOST_HOSTS && uses.length <= MOST_READS_IN_A_KERNEL && work <= WORK_OF_A_DISPATCH;
  }

  /** Inlined where its statistics can't follow, a norm would take a dispatch for each of them, rather than one. */
  private wouldPartFromStatistics(tensor: Tensor, uses: readonly Use[]): boolean {
    const { statistic } = this.properties.of(tensor);
    if (!statistic || !isReadOnce(statistic) || !fillsDevice((tensor.source as Computed).vars, statistic)) return false;
    const rows = statistic.def.tensor;
    if (uses.every((use) => this.isPrologue(rows, use))) return false;
    const loads = uses.map((use) => tensor.expand(use.load.def.index, statistic) as Load);
    return uses.some(
      (use, i) =>
        use.kernel !== uses[0].kernel ||
        loads[i] !== loads[0] ||
        !this.canHost(rows, rows.source as Computed, { ...use, load: loads[i] }),
    );
  }

  /** Whether it is one number, such as the norm of a lone row, that each workgroup of a product can work out first. */
  private isPrologue(tensor: Tensor, { kernel, masked, scope }: Use): boolean {
    const { ends, reductions } = this.properties.of(tensor);
    const short = reductions.every((each) => I.highest(extentOf(each.def.vars)) <= LONGEST_LONE_ROW);
    return ends === "rows" && tensor.numel === 1 && kernel.loneRow && short && !masked && scope !== kernel.step.vars;
  }

  /** Whether the kernel can take on a reduction, or the epilogue of one, without doing any of it twice. */
  private canHost(tensor: Tensor, source: Computed, { kernel, load, masked, scope }: Use): boolean {
    const { vars, when, combine } = kernel.step;
    const { ends, reductions } = this.properties.of(tensor);
    if (masked || when || combine || kernel.tiled || load.indirect.length > 0) return false;
    if (!load.free.every((v) => vars.includes(v)) || !isReadOnce(load)) return false;
    if (ends === "rows") return sameVars(kernel.rows ?? load.free, load.free) && fillsDevice(vars, load);
    if (kernel.rows || scope.length !== vars.length || !sameVars(load.free, vars)) return false;
    if (reductions.length === 0) return true;
    // Seen through the reader's indices, the product must still have its rows and columns.
    const hosted = tensor.expand(load.def.index);
    if (!isReduction(source.value) || !isTiled(vars, hosted)) return false;
    const [before, after] = [rolesOf(source.vars, source.value as Reduction), rolesOf(vars, hosted)];
    return sizeOf(after.left) >= sizeOf(before.left) && sizeOf(after.right) === sizeOf(before.right);
  }
}

/** The dispatches that compute `roots`, in order. */
export const inlineInto = (
  roots: readonly Tensor[],
  dependencies: Dependencies,
  properties: Properties,
  limits: Limits,
): Step[] => new Inliner(dependencies, properties, limits).steps(new Set(roots));
