// Interprets a method's instructions on lazy tensors, for one run's input shapes.
import { WebPteError } from "../errors.js";
import type { Argument, Call, Method, TensorValue } from "../graph/graph.js";
import { constantTensor, inputTensor } from "./constants.js";
import { isWide } from "./dtypes.js";
import { asInt, HostFloat, INT_MAX, int } from "./expr.js";
import { collectGuards, concrete, demand, type Guard, impliedEqualities, isEqual } from "./guards.js";
import * as I from "./int.js";
import { nextId } from "./intern.js";
import type { Context, Scalar, Traced } from "./op.js";
import { OPS } from "./ops/index.js";
import { convert, filled } from "./pointwise.js";
import { isLoad } from "./rewrite.js";
import { Tensor, withOrigin } from "./tensor.js";
import { type RunFacts, type Slot, scalarIn, Unknowns } from "./unknowns.js";
import { view } from "./views.js";

export interface TraceOptions {
  largestBinding: number;
  /** Called with every tensor that an instruction gives, and may replace it. */
  observe?: (result: Tensor) => Tensor;
}

export interface Trace {
  /** Unfinished: it stops at a value that must be read back, which is its one output. */
  partial: boolean;
  outputs: Traced[];
  /** Buffers that last between runs, and their contents after this one. */
  updates: Map<Tensor, Tensor>;
  guards: Guard[];
  slots: Slot[];
}

/** Loops are unrolled, and may add this many instructions. */
const MOST_REPEATED = 50_000;

class NeedsValue {
  constructor(readonly tensor: Tensor) {}
}

/** A uniform would wrap an integer past 32 bits. As a plain number it becomes a float, or is refused. */
function fixedIfWide(x: Traced): Traced {
  return typeof x === "object" && "terms" in x && isWide(x) ? concrete(x) : x;
}

class Tracer {
  private readonly registers: Traced[] = [];
  private readonly states = new Map<string, Tensor>();
  private readonly constants = new Map<string, Tensor>();
  private readonly mutated = new Map<Tensor, Tensor>();
  private reads = 0;
  private seeds = 0;

  constructor(
    private readonly method: Method,
    private readonly facts: RunFacts,
    readonly unknowns: Unknowns,
    private readonly options: TraceOptions,
  ) {}

  run(): Pick<Trace, "partial" | "outputs" | "updates"> {
    this.bindInputs();
    try {
      this.execute();
    } catch (thrown) {
      if (thrown instanceof NeedsValue) return { partial: true, outputs: [thrown.tensor], updates: new Map() };
      throw thrown;
    }
    const outputs = this.method.outputs.map((output) => this.resolve(output));
    const changed = [...this.states.values()].filter((state) => this.mutated.has(state));
    return { partial: false, outputs, updates: new Map(changed.map((state) => [state, this.latest(state)])) };
  }

  /** Sizes take the first slots, so that they line up between two traces of a run. */
  private bindInputs(): void {
    const inputs = this.method.inputs.map((ref, position) => ({ ref, position, value: this.method.values[ref] }));
    for (const { ref, position, value } of inputs)
      if (value.kind === "tensor")
        this.registers[ref] = inputTensor(this.inputShape(value, position), value.dtype, position);
    for (const { ref, position, value } of inputs)
      if (value.kind === "scalar")
        this.registers[ref] = this.unknowns.scalar(value.type, ({ inputs }) => inputs[position].data?.[0] ?? 0);
  }

  private inputShape({ shape, dynamic }: TensorValue, position: number): I.Int[] {
    if (!dynamic) return shape;
    return this.facts.inputs[position].shape.map((size, d) => {
      const find = ({ inputs }: RunFacts) => inputs[position].shape[d];
      // A file doesn't say which sizes vary. An image at its full size most often has only a varying batch.
      const fixed = size === 0 || (shape.length >= 4 && d > 0 && size === shape[d]);
      return fixed ? this.unknowns.int(find, size, size) : this.unknowns.size(find, shape[d]);
    });
  }

  private execute(): void {
    const { instructions } = this.method;
    for (let next = 0, steps = 0; next < instructions.length; steps++) {
      if (steps > instructions.length + MOST_REPEATED)
        throw new WebPteError("limit", `the method's loops repeat more than ${MOST_REPEATED} instructions`);
      const position = next++;
      const instruction = instructions[position];
      if (instruction.kind === "call") this.call(instruction, position);
      else if (instruction.kind === "move") this.registers[instruction.to] = this.resolve(instruction.from);
      else if (!this.isTrue(this.resolve(instruction.unless))) next = instruction.target;
    }
  }

  private isTrue(condition: Traced): boolean {
    const value = condition instanceof Tensor ? this.read(condition) : (condition as Scalar);
    if (typeof value === "boolean") return value;
    return !isEqual(value instanceof HostFloat ? (this.derive("bool", [value], (x) => +!!x) as I.Int) : value, 0);
  }

  private latest(x: Tensor): Tensor {
    let current = x;
    for (let next = this.mutated.get(x); next; next = this.mutated.get(next)) current = next;
    return current;
  }

  private resolve(argument: Argument): Traced {
    if (Array.isArray(argument)) return argument.map((item) => this.resolve(item));
    if (argument === null || typeof argument !== "object") return argument ?? undefined;
    this.registers[argument.ref] ??= this.initialValue(argument.ref);
    const value = this.registers[argument.ref];
    return value instanceof Tensor ? this.latest(value) : value;
  }

  private initialValue(ref: number): Traced {
    const value = this.method.values[ref];
    if (value.kind === "scalar") return value.type === "bool" ? value.initial !== 0 : value.initial;
    const { shape, dtype, data, order, state: name } = value;
    const shared = (table: Map<string, Tensor>, key: string, make: () => Tensor): Tensor =>
      table.get(key) ?? (table.set(key, make()).get(key) as Tensor);
    if (name !== undefined)
      return shared(this.states, name, () => new Tensor(shape, dtype, { kind: "state", name, data, order }));
    // A loop's result is read before it is first written, one row at a time.
    if (!data) return filled(shape, dtype, 0);
    const key = `${data.key} ${dtype} ${shape} ${order}`;
    return shared(this.constants, key, () => constantTensor(value, data, this.options.largestBinding));
  }

  private call({ op, args, outputs }: Call, instruction: number): void {
    const dtypes = outputs.map((ref) => this.method.values[ref]).map((v) => (v.kind === "tensor" ? v.dtype : "int64"));
    const start = nextId();
    // An op may hand back an argument. An object of its own keeps later writes to either from reaching the other.
    const own = (x: Tensor): Tensor => (x.id > start ? x : view(x, x.shape, (index) => index));
    const context: Context = {
      dtype: dtypes[0],
      dtypes,
      read: (x, limit) => this.read(x, limit),
      derive: (type, from, compute) => this.derive(type, from, compute),
      mutate: (x, updated) => {
        this.mutated.set(x, own(convert(updated, x.dtype)));
        return this.latest(x);
      },
      seed: () => {
        const salt = Math.imul(++this.seeds, 0x9e3779b9);
        return int(this.unknowns.int(({ seed }) => (seed + salt) & INT_MAX, 0, INT_MAX));
      },
    };
    const values = args.map((argument) => fixedIfWide(this.resolve(argument)));
    try {
      withOrigin({ op, instruction }, () => {
        const results = [OPS[op](context, ...(values as never[]))].flat() as Traced[];
        outputs.forEach((ref, i) => {
          const result = results[i];
          const typed = result instanceof Tensor ? own(convert(result, dtypes[i])) : result;
          const kept = typed instanceof Tensor ? (this.options.observe?.(typed) ?? typed) : typed;
          if (kept instanceof Tensor) kept.isResult ||= i === 0;
          this.registers[ref] = kept;
        });
      });
    } catch (error) {
      if (error instanceof WebPteError) throw new WebPteError(error.code, `${op}: ${error.message}`);
      if (error instanceof Error)
        throw new WebPteError("bad-file", `${op} has arguments that we can't use (${error.message})`, { cause: error });
      throw error;
    }
  }

  private derive(type: "int" | "float" | "bool", from: readonly Scalar[], compute: (...values: number[]) => number) {
    if (from.every((x) => typeof x !== "object")) {
      const value = compute(...from.map(Number));
      return type === "bool" ? value !== 0 : value;
    }
    return this.unknowns.scalar(type, (_, earlier) => compute(...from.map((x) => scalarIn(x, earlier))));
  }

  private read(x: Tensor, limit?: number): Scalar {
    demand(isEqual(x.numel, 1), "only a tensor of one element can be used as a number");
    const type = ({ f32: "float", i32: "int", bool: "bool" } as const)[x.type];
    const element = x.at(x.shape.map(() => 0));
    const known = element.constant ?? asInt(element);
    if (known !== undefined && !I.isIndirect(known)) return known;
    const source = isLoad(element) ? element.def.tensor.source : undefined;
    if (isLoad(element) && source?.kind === "input" && this.facts.inputs[source.position].data) {
      const { position } = source;
      const offset = I.ravel(element.def.index, element.def.tensor.shape);
      return this.unknowns.scalar(
        type,
        ({ inputs }, earlier) => inputs[position].data?.[I.valueIn(offset, earlier)] ?? 0,
        limit,
      );
    }
    const number = this.reads++;
    if (number >= this.facts.readBack.length) throw new NeedsValue(x);
    return this.unknowns.scalar(type, ({ readBack }) => readBack[number], limit);
  }
}

/** Traces twice where the first pass shows that sizes which looked independent aren't. */
export function trace(method: Method, facts: RunFacts, options: TraceOptions): Trace {
  const once = (unknowns: Unknowns): Trace => {
    const [result, guards] = collectGuards(() => new Tracer(method, facts, unknowns, options).run());
    return { ...result, guards, slots: unknowns.slots };
  };
  const unknowns = new Unknowns(facts);
  const first = once(unknowns);
  const equal = impliedEqualities(first.guards);
  return equal.size === 0 ? first : once(new Unknowns(facts, { atoms: unknowns.atoms, equal }));
}

/** The ops in these methods that the table lacks. */
export function missingOps(methods: readonly Method[]): string[] {
  const called = methods.flatMap((method) => method.instructions).flatMap((each) => ("op" in each ? [each.op] : []));
  return [...new Set(called)].filter((op) => !Object.hasOwn(OPS, op)).sort();
}
