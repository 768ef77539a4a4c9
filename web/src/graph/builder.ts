// What the front ends share: appending to a method, and describing its constants.
import type { Container, DelegateBlob } from "../format/container.js";
import { type Budget, MAX_ELEMENTS, MAX_RANK, pastLimit } from "../format/limits.js";
import { corrupt, REEXPORT, unsupported } from "../format/refusals.js";
import type { Region } from "../format/source.js";
import type { Constants } from "./constants.js";
import {
  type Argument,
  BYTES_PER_ELEMENT,
  type DType,
  type Instruction,
  type Ref,
  type TensorValue,
  type Value,
} from "./graph.js";

/** A value or an instruction takes about as much memory as this many list entries. */
const OBJECT_COST = 4;

export function isRef(argument: Argument | undefined): argument is Ref {
  return typeof argument === "object" && argument !== null && "ref" in argument;
}

export function elementCount(shape: number[]): number {
  return shape.reduce((count, size) => count * size, 1);
}

export function checkedShape(shape: number[]): number[] {
  if (shape.length > MAX_RANK) throw pastLimit("dimensions in a tensor", MAX_RANK);
  if (shape.some((size) => size < 0)) throw corrupt("a tensor has a negative size");
  if (elementCount(shape.filter(Boolean)) > MAX_ELEMENTS) throw pastLimit("elements in a tensor", MAX_ELEMENTS);
  return shape;
}

interface BlobEntry {
  namedKey(): string | null;
  offset(): bigint;
}

export class MethodBuilder {
  readonly values: Value[] = [];
  readonly instructions: Instruction[] = [];

  constructor(
    readonly name: string,
    readonly container: Container,
    readonly constants: Constants,
    readonly budget: Budget,
  ) {}

  add(value: Value): Ref {
    this.budget.spend(OBJECT_COST);
    return { ref: this.values.push(value) - 1 };
  }

  emit(instruction: Instruction): void {
    this.budget.spend(OBJECT_COST);
    this.instructions.push(instruction);
  }

  call(op: string, args: Argument[], ...outputs: Ref[]): void {
    this.emit({ kind: "call", op, args, outputs: outputs.map((output) => output.ref) });
  }

  /** Calls an op into a new tensor, whose shape the file doesn't record. */
  compute(op: string, args: Argument[], dtype: DType): Ref {
    const output = this.add({ kind: "tensor", dtype, shape: [] });
    this.call(op, args, output);
    return output;
  }

  tensor(argument: Argument): TensorValue | undefined {
    const value = isRef(argument) ? this.values[argument.ref] : undefined;
    return value?.kind === "tensor" ? value : undefined;
  }

  /** Carries a value across a delegate's border, where it may change dtype, or between tensor and scalar. */
  convey(from: Argument, to: Ref): void {
    const [source, target] = [this.tensor(from), this.tensor(to)];
    if (source?.dtype === target?.dtype) this.emit({ kind: "move", from, to: to.ref });
    else this.call(source ? (target ? "_to_copy" : "_local_scalar_dense") : "scalar_tensor", [from], to);
  }

  /** A delegate's constant, which is either named or inside its blob. */
  blobConstant(blob: DelegateBlob, entry: BlobEntry, tensor: TensorValue): Ref {
    const bytes = elementCount(tensor.shape) * BYTES_PER_ELEMENT[tensor.dtype];
    const key = entry.namedKey();
    let region = blob.constants.slice(0, 0);
    if (bytes) region = key ? this.container.named(key).region : blob.constants.slice(entry.offset(), bytes);
    if (region.size > bytes) {
      throw unsupported(
        "ExecuTorch saved a delegate's constant that is a slice of a larger tensor, and lost its offset",
        `Call .clone() on sliced parameters and buffers. Or: ${REEXPORT}`,
      );
    }
    return this.constant(tensor, region.slice(0, bytes));
  }

  constant(tensor: TensorValue, region: Region): Ref {
    return this.add({ ...tensor, data: this.constants.data(region) });
  }
}

/** One argument of a delegate call, before it is known to be an input or an output. */
export interface Slot {
  /** Undefined for a scalar. */
  shape?: number[];
  dtype?: DType;
  /** The order of its dimensions in the stock runtime's memory, unless that is row-major. */
  order?: number[];
  /** Whether it can hold anything before the call. */
  readable: boolean;
  /** Whether it is still free to take a result. */
  writable: boolean;
  read(): Argument;
  write(): Ref;
}

export interface Delegate {
  /** The identifiers of a blob's header and of its graph. */
  tags: [string, string];
  inline(builder: MethodBuilder, blob: DelegateBlob, slots: Slot[]): void;
}
