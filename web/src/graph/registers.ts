// Maps a method's top-level values to the graph's, as its instructions come to use them.
import { mismatchedData } from "../format/container.js";
import { items, member, type Table } from "../format/flatbuffer.js";
import * as fb from "../format/generated/program.js";
import { corrupt, newerSchema, present, unsupported } from "../format/refusals.js";
import type { Region } from "../format/source.js";
import { checkedShape, elementCount, type MethodBuilder, type Slot } from "./builder.js";
import { COMPLEX64, dtypeOf, FLOAT64 } from "./dtypes.js";
import { type Argument, BYTES_PER_ELEMENT, type Ref, type ScalarValue, type TensorValue } from "./graph.js";

/** The arena in which `share_mutable_buffers` puts the buffers that methods share. */
const SHARED_ARENA = 2;

/** A tensor as the file describes it. */
interface Described {
  table: fb.Tensor;
  shape: number[];
  bytes: number;
  /** Its arena and offset in the file's memory plan. */
  place?: string;
  name?: string;
  external: boolean;
}

function describe(table: fb.Tensor): Described {
  const [allocation, extra, type] = [table.allocationInfo(), table.extraTensorInfo(), table.scalarType() as number];
  const shape = checkedShape([...items(table, "sizes"), ...(type === COMPLEX64 ? [2] : [])]);
  return {
    table,
    shape,
    bytes: elementCount(shape) * (type === FLOAT64 ? 8 : BYTES_PER_ELEMENT[dtypeOf(type)]),
    place: allocation
      ? `${allocation.memoryId()}:${allocation.memoryOffsetHigh()}:${allocation.memoryOffsetLow()}`
      : undefined,
    name: extra?.fullyQualifiedName() || undefined,
    external: extra?.location() === fb.TensorDataLocation.EXTERNAL,
  };
}

/** The order of dimensions in memory, unless it is row-major. */
function orderOf({ table, shape }: Described): number[] | undefined {
  const order = items(table, "dimOrder");
  // The two halves of a complex number are innermost.
  if (order.length === shape.length - 1) order.push(order.length);
  if (order.every((dim, i) => dim === i)) return undefined;
  if (order.length === shape.length && shape.every((_, dim) => order.includes(dim))) return order;
  throw corrupt("a tensor's order of dimensions is invalid");
}

/**
 * The exporter leaves no instruction for a view of static shape. Such a view is a tensor that nothing writes, planned
 * at the same place as its base. So this class follows who last wrote to each place, and emits the missing views.
 */
export class Registers {
  private readonly table: fb.EValue[];
  private readonly described = new Map<number, Described>();
  private readonly refs = new Map<number, Ref>();
  /** Values that hold something of their own by now, as views do not. */
  private readonly filled = new Set<number>();
  private readonly occupants = new Map<string, number>();
  /** Parameters and buffers come first in the table, then the inputs, if there are any. */
  private readonly firstInput: number;

  constructor(
    private readonly builder: MethodBuilder,
    plan: fb.ExecutionPlan,
    /** The values that some instruction overwrites. A scalar among them is no literal. */
    private readonly overwritten: Set<number>,
    /** The values that ops change in place, and that no op makes. */
    updated: Set<number>,
  ) {
    this.table = items(plan, "values");
    const isBuffer = (_: unknown, index: number) =>
      updated.has(index) || this.tensor(index)?.table.allocationInfo()?.memoryId() === SHARED_ARENA;
    this.firstInput = items(plan, "inputs")[0] ?? this.table.findLastIndex(isBuffer) + 1;
    for (let index = Math.min(this.firstInput, this.table.length); index-- > 0; ) {
      if (this.table[index].valType() !== fb.KernelTypes.Tensor) continue;
      const place = this.member(index, fb.Tensor).allocationInfo() && this.tensor(index)?.place;
      if (place) this.occupants.set(place, index);
    }
  }

  private member<T extends Table>(index: number, Kind: new () => T): T {
    return member(Kind, (table) => this.table[index].val(table));
  }

  private kind(index: number): fb.KernelTypes {
    return present(this.table[index], `value ${index}`).valType();
  }

  tensor(index: number): Described | undefined {
    if (this.kind(index) !== fb.KernelTypes.Tensor) return undefined;
    if (!this.described.has(index)) this.described.set(index, describe(this.member(index, fb.Tensor)));
    return this.described.get(index);
  }

  /** The members of a list of tensors, or the value itself. */
  flatten(index: number): number[] {
    return this.kind(index) === fb.KernelTypes.TensorList ? items(this.member(index, fb.TensorList), "items") : [index];
  }

  private literal(index: number): Argument {
    const kind = this.kind(index);
    switch (kind) {
      case fb.KernelTypes.Null:
        return null;
      case fb.KernelTypes.Int:
        return Number(this.member(index, fb.Int).intVal());
      case fb.KernelTypes.Bool:
        return this.member(index, fb.Bool).boolVal();
      case fb.KernelTypes.Double:
        return this.member(index, fb.Double).doubleVal();
      case fb.KernelTypes.String:
        return this.member(index, fb.String).stringVal() ?? "";
      case fb.KernelTypes.DoubleList:
        return items(this.member(index, fb.DoubleList), "items");
      case fb.KernelTypes.BoolList:
        return items(this.member(index, fb.BoolList), "items");
      default:
        throw kind > fb.KernelTypes.OptionalTensorList
          ? newerSchema(`a value of kind ${kind}`)
          : corrupt(`value ${index} is of the wrong kind`);
    }
  }

  private ref(index: number): Ref {
    let ref = this.refs.get(index);
    if (ref) return ref;
    const tensor = this.tensor(index);
    if (tensor) {
      ref = this.builder.add(this.tensorValue(index, tensor));
    } else {
      const initial = this.literal(index);
      if (typeof initial !== "number" && typeof initial !== "boolean") {
        throw unsupported("A method takes or computes a value that is not a tensor, a number or a bool");
      }
      const type = typeof initial === "boolean" ? "bool" : this.kind(index) === fb.KernelTypes.Int ? "int" : "float";
      ref = this.builder.add({ kind: "scalar", type, initial: Number(initial) });
    }
    this.refs.set(index, ref);
    return ref;
  }

  private isState(index: number, { place, name, external }: Described): boolean {
    return index < this.firstInput && (place ? this.occupants.get(place) === index : !!name && !external);
  }

  private tensorValue(index: number, tensor: Described): TensorValue {
    const { table, shape, place, name } = tensor;
    const value: TensorValue = { kind: "tensor", dtype: dtypeOf(table.scalarType()), shape };
    if (table.shapeDynamism() !== fb.TensorShapeDynamism.STATIC) value.dynamic = true;
    const region = this.contents(index, tensor);
    if (region) {
      value.data = this.builder.constants.data(region, (table.scalarType() as number) === FLOAT64);
      value.order = orderOf(tensor);
    }
    if (this.isState(index, tensor)) {
      const shared = table.allocationInfo()?.memoryId() === SHARED_ARENA ? place : !place && name;
      value.state = `${shared || `${this.builder.name}/${index}`} ${value.dtype}[${shape}]`;
    }
    return value;
  }

  private contents(index: number, { table, bytes, place, name = "", external }: Described): Region | undefined {
    const { container } = this.builder;
    if (external) {
      const { region, layout } = container.named(name);
      const [stored, wanted] = [layout ?? table, table].map(
        (t) => `${t.scalarType()} ${items(t as fb.Tensor, "sizes")}`,
      );
      // A view of a weight goes by the weight's name, with a shape of its own.
      if (region.size !== bytes || (index < this.firstInput && stored !== wanted)) {
        throw mismatchedData(name, "has another shape or dtype in the .ptd file");
      }
      return region;
    }
    const position = table.dataBufferIdx();
    if (!position) return undefined;
    const segment = Number(table.extraTensorInfo()?.mutableDataSegmentsIdx() ?? 0);
    return (place ? container.initial(segment, position) : container.constant(position)).slice(0, bytes);
  }

  /** The value whose memory an unwritten tensor shares. */
  private base(index: number): number | undefined {
    const tensor = this.tensor(index);
    const base = tensor?.place && !this.filled.has(index) ? this.occupants.get(tensor.place) : undefined;
    return base !== undefined && base !== index && this.tensor(base)?.bytes === tensor?.bytes ? base : undefined;
  }

  /** Whether a value holds anything yet, other than as a view. */
  holds(index: number): boolean {
    const tensor = this.tensor(index);
    if (!tensor || this.filled.has(index)) return true;
    return this.isState(index, tensor) || (!tensor.place && (tensor.external || tensor.table.dataBufferIdx() > 0));
  }

  /** A value as an argument. */
  read(index: number): Argument {
    switch (this.kind(index)) {
      case fb.KernelTypes.IntList:
        return items(this.member(index, fb.IntList), "items").map((item) => this.readSingle(Number(item)));
      case fb.KernelTypes.TensorList:
      case fb.KernelTypes.OptionalTensorList:
        return items(this.member(index, fb.TensorList), "items").map((i) => (i === -1 ? null : this.readSingle(i)));
      default:
        return this.readSingle(index);
    }
  }

  /** An op's inputs. Arguments don't tell 300 from 300.0, but a comparison wraps only the first to a narrow dtype. */
  operands(op: string, indices: number[]): Argument[] {
    const values = indices.map((index) => this.read(index));
    const dtype = this.builder.tensor(values[0])?.dtype ?? "";
    const [, bits] = /int(8|16|32)/.exec(dtype) ?? [];
    if (
      bits &&
      /^(eq|ne|[lg][te])$/.test(op) &&
      typeof values[1] === "number" &&
      this.kind(indices[1]) === fb.KernelTypes.Int
    )
      values[1] = Number(
        BigInt[dtype === "uint8" ? "asUintN" : "asIntN"](+bits, this.member(indices[1], fb.Int).intVal()),
      );
    return values;
  }

  private readSingle(index: number): Argument {
    const tensor = this.tensor(index);
    const input = this.kind(index) === fb.KernelTypes.Null && this.refs.get(index);
    if (input) {
      // An integer input that may vary is saved as None too. Nothing reads one that really is None.
      delete (this.builder.values[input.ref] as ScalarValue).fixed;
      return input;
    }
    if (!tensor) return this.overwritten.has(index) || this.filled.has(index) ? this.ref(index) : this.literal(index);
    if (this.holds(index)) return this.ref(index);
    if (!tensor.bytes) return this.builder.compute("empty", [tensor.shape], dtypeOf(tensor.table.scalarType()));
    const base = this.base(index);
    if (base === undefined) throw corrupt(`tensor ${index} is read before anything writes it`);
    return this.view(base, index);
  }

  private view(from: number, to: number): Ref {
    const { table, shape } = present(this.tensor(to), "a tensor");
    if (!this.refs.has(to))
      this.refs.set(to, this.builder.add({ kind: "tensor", dtype: dtypeOf(table.scalarType()), shape }));
    this.builder.call("view", [this.ref(from), shape], this.ref(to));
    return this.ref(to);
  }

  input(index: number): Ref {
    const kind = this.kind(index);
    if (kind !== fb.KernelTypes.Null && kind !== fb.KernelTypes.String) return this.write(index);
    const ref = this.builder.add({
      kind: "scalar",
      type: "int",
      initial: 1,
      fixed: this.literal(index) as string | null,
    });
    if (kind === fb.KernelTypes.Null) this.refs.set(index, ref);
    return ref;
  }

  /** A value as the place for a result. */
  write(index: number): Ref {
    const ref = this.ref(index);
    const tensor = this.tensor(index);
    this.filled.add(index);
    if (tensor?.place && tensor.bytes) this.occupants.set(tensor.place, index);
    return ref;
  }

  /** After an op has changed a view, changes its base to match. */
  writeThrough(index: number): void {
    const base = this.base(index);
    if (base !== undefined) this.view(index, base);
  }

  slot(index: number): Slot {
    const tensor = this.tensor(index);
    return {
      shape: tensor?.shape,
      dtype: tensor && dtypeOf(tensor.table.scalarType()),
      order: tensor && orderOf(tensor),
      readable: this.holds(index) || this.base(index) !== undefined || !tensor?.bytes,
      writable: tensor ? !this.holds(index) : !this.filled.has(index),
      read: () => this.readSingle(index),
      write: () => this.write(index),
    };
  }
}
