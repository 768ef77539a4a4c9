// The front end for blobs of the Vulkan delegate, which the WebGPU partitioner writes too.
import type { DelegateBlob } from "../format/container.js";
import { items, member, type Table } from "../format/flatbuffer.js";
import * as fb from "../format/generated/vulkan.js";
import { corrupt, newerSchema, present, unsupported } from "../format/refusals.js";
import { pairSlots } from "./border.js";
import { checkedShape, type Delegate, isRef, type MethodBuilder, type Slot } from "./builder.js";
import { refuseFloat64 } from "./dtypes.js";
import type { Argument, DType, Ref, TensorValue } from "./graph.js";
import { mutatedArguments, opName } from "./names.js";

/** By VkDataType number. */
const DTYPES: (DType | undefined)[] = ["bool", "uint8", "int8", "int32", "float16", "float32", undefined, "int64"];

/** Names are "namespace.op.overload", "op.overload", or for arithmetic on sizes just "op". */
function blobOpName(name: string): string {
  const parts = name.split(".");
  if (parts.length === 1) return opName("executorch_prim", name);
  return parts.length === 2 ? opName("aten", parts[0]) : opName(parts[0], parts[1]);
}

class Inliner {
  private readonly graph: fb.VkGraph;
  private readonly table: fb.VkValue[];
  private readonly constants: fb.VkBytes[];
  /** What each value holds by now. */
  private readonly bound = new Map<number, Argument>();
  /** Outer values that results go straight into. */
  private readonly targets = new Map<number, Ref>();
  /** The exporter writes int64 as int32. Results get the wider type back, so that an overflow is an error. */
  private readonly hasInt64: boolean;

  constructor(
    private readonly builder: MethodBuilder,
    private readonly blob: DelegateBlob,
    private readonly slots: Slot[],
  ) {
    this.hasInt64 = slots.some((slot) => slot.dtype === "int64");
    this.graph = blob.graph.root(new fb.VkGraph());
    this.table = items(this.graph, "values");
    this.constants = items(this.graph, "constants");
  }

  private kind(id: number): fb.GraphTypes {
    return present(this.table[id], `a blob's value ${id}`).valueType();
  }

  private member<T extends Table>(id: number, Kind: new () => T): T {
    return member(Kind, (table) => this.table[id].value(table));
  }

  private tensor(id: number): TensorValue | undefined {
    if (this.kind(id) !== fb.GraphTypes.VkTensor) return undefined;
    const table = this.member(id, fb.VkTensor);
    const dtype = DTYPES[table.datatype()];
    if (table.datatype() === fb.VkDataType.FLOAT64) throw refuseFloat64("in a Vulkan blob");
    if (!dtype) throw newerSchema(`a Vulkan dtype ${table.datatype()}`);
    const widened = dtype === "int32" && this.hasInt64 && table.constantId() < 0;
    return { kind: "tensor", dtype: widened ? "int64" : dtype, shape: checkedShape(items(table, "dims")) };
  }

  private constant(id: number, tensor: TensorValue): Ref {
    const entry = this.constants[this.member(id, fb.VkTensor).constantId()];
    if (!entry) throw corrupt(`a blob's tensor ${id} is read before anything writes it`);
    return this.builder.blobConstant(this.blob, entry, tensor);
  }

  private read(id: number, nested = false): Argument {
    const bound = this.bound.get(id);
    if (bound !== undefined) return bound;
    const kind = this.kind(id);
    switch (kind) {
      case fb.GraphTypes.Null:
        return null;
      case fb.GraphTypes.Int:
        return Number(this.member(id, fb.Int).intVal());
      case fb.GraphTypes.Double:
        return this.member(id, fb.Double).doubleVal();
      case fb.GraphTypes.Bool:
        return this.member(id, fb.Bool).boolVal();
      case fb.GraphTypes.String:
        return this.member(id, fb.String).stringVal() ?? "";
      case fb.GraphTypes.IntList:
        return items(this.member(id, fb.IntList), "items").map(Number);
      case fb.GraphTypes.DoubleList:
        return items(this.member(id, fb.DoubleList), "items");
      case fb.GraphTypes.BoolList:
        return items(this.member(id, fb.BoolList), "items");
      case fb.GraphTypes.ValueList:
        if (nested) throw corrupt("a blob has lists within lists");
        return this.flatten(id).map((item) => this.read(item, true));
      case fb.GraphTypes.VkTensor: {
        const constant = this.constant(id, this.tensor(id) as TensorValue);
        this.bound.set(id, constant);
        return constant;
      }
      case fb.GraphTypes.SymInt:
        throw corrupt(`a blob's size ${id} is read before anything writes it`);
      default:
        throw newerSchema(`a Vulkan value of kind ${kind}`);
    }
  }

  private flatten(id: number): number[] {
    return this.kind(id) === fb.GraphTypes.ValueList ? items(this.member(id, fb.ValueList), "items") : [id];
  }

  private write(id: number): Ref {
    const ref =
      this.targets.get(id) ?? this.builder.add(this.tensor(id) ?? { kind: "scalar", type: "int", initial: 0 });
    this.bound.set(id, ref);
    return ref;
  }

  /** A constant that an op writes to is state. Equal constants share their bytes, so its name comes from its value. */
  private keep(argument: Argument): void {
    const tensor = this.builder.tensor(argument);
    if (tensor?.data && isRef(argument)) tensor.state ??= `${this.builder.name}/blob/${argument.ref}`;
  }

  private call(op: string, ids: number[]): void {
    const results = this.flatten(present(ids.pop(), "an op's result"));
    const args = ids.map((id) => this.read(id));
    for (const position of mutatedArguments(op)) this.keep(args[position]);
    if (op === "et_vk.prepack" && args.length) {
      this.bound.set(results[0], args[0]);
      return;
    }
    if (op === "et_vk.linear_q8ta_q8csw" && this.tensor(results[0])?.dtype === "int8") {
      throw unsupported("ExecuTorch's Vulkan exporter recorded the float result of a linear without bias as int8");
    }
    // With `alias_buffer_mutations`, a buffer's new contents go to the buffer's own value.
    const buffers = results.map((id) => this.bound.get(id) ?? (this.isConstant(id) ? this.read(id) : null));
    const outputs = results.map((id) => this.write(id));
    this.builder.call(op, args, ...outputs);
    for (const [i, buffer] of buffers.entries()) {
      if (!isRef(buffer)) continue;
      this.keep(buffer);
      this.builder.call("copy_", [buffer, outputs[i], false], buffer);
    }
  }

  private isConstant(id: number): boolean {
    return this.kind(id) === fb.GraphTypes.VkTensor && this.member(id, fb.VkTensor).constantId() >= 0;
  }

  inline(): void {
    const { builder, slots } = this;
    const inputs = items(this.graph, "inputIds");
    const ids = [...inputs, ...items(this.graph, "outputIds")];
    const inner = ids.map((id) => this.tensor(id));
    const shapes = inner.map((tensor) => tensor?.shape);
    const outputs: [number, Ref][] = [];
    for (const [i, position] of pairSlots(slots, shapes, inputs.length, builder.budget).entries()) {
      if (position < 0) continue;
      const outer = position < inputs.length ? slots[i].read() : slots[i].write();
      const alike = builder.tensor(outer)?.dtype === inner[position]?.dtype;
      if (position >= inputs.length) {
        outputs.push([ids[position], outer as Ref]);
        if (alike) this.targets.set(ids[position], outer as Ref);
      } else if (alike) this.bound.set(ids[position], outer);
      else builder.convey(outer, this.write(ids[position]));
    }
    for (const call of items(this.graph, "chain")) this.call(blobOpName(call.name() ?? ""), items(call, "args"));
    for (const [id, outer] of outputs) {
      const result = this.read(id);
      if (result !== outer) builder.convey(result, outer);
    }
  }
}

export const vulkan: Delegate = {
  tags: ["VH00", "VK00"],
  inline: (builder, blob, slots) => new Inliner(builder, blob, slots).inline(),
};
