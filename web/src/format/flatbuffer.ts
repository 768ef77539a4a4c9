// Safe access to untrusted flatbuffers. The flatbuffers package itself verifies nothing.
import { ByteBuffer } from "flatbuffers";
import type { Budget } from "./limits.js";
import { corrupt, present } from "./refusals.js";

/** Any generated reader. */
export interface Table {
  bb: ByteBuffer | null;
  __init(position: number, buffer: ByteBuffer): unknown;
}

/** Every scalar that ByteBuffer reads goes through one of the three reads below. */
export class CheckedBuffer extends ByteBuffer {
  constructor(
    bytes: Uint8Array,
    readonly budget: Budget,
  ) {
    super(bytes);
  }

  private inside(offset: number, length: number): number {
    if (offset < 0 || length < 0 || offset + length > this.capacity()) throw corrupt("an offset points outside it");
    return offset;
  }

  override readUint8(offset: number): number {
    return super.readUint8(this.inside(offset, 1));
  }

  override readUint16(offset: number): number {
    return super.readUint16(this.inside(offset, 2));
  }

  override readInt32(offset: number): number {
    return super.readInt32(this.inside(offset, 4));
  }

  override __vector_len(offset: number): number {
    const length = super.__vector_len(offset);
    this.inside(this.__vector(offset), length);
    return length;
  }

  override __string(offset: number): string | Uint8Array {
    this.budget.spend(this.__vector_len(offset) / 16);
    return super.__string(offset);
  }

  /** The four characters at an offset, by which formats and their headers are known. */
  tag(offset: number): string {
    return String.fromCharCode(...this.bytes().subarray(offset, offset + 4));
  }

  root<T extends Table>(table: T): T {
    return table.__init(this.__indirect(0), this) as T;
  }
}

type VectorName<T> = { [K in keyof T & string]: `${K}Length` extends keyof T ? K : never }[keyof T & string];
type Item<Accessor> = Accessor extends (index: number) => infer R ? NonNullable<R> : never;

/** A whole vector field of a table. */
export function items<T extends Table, K extends VectorName<T>>(table: T, name: K): Item<T[K]>[] {
  const accessors = table as unknown as Record<string, (index?: number) => never>;
  const length: number = accessors[`${name}Length`]();
  (table.bb as CheckedBuffer).budget.spend(length);
  const result: Item<T[K]>[] = [];
  for (let i = 0; i < length; i++) result.push(accessors[name](i));
  return result;
}

/** Types the result of a generated union accessor: `member(Int, (table) => value.val(table))`. */
export function member<T extends Table>(Kind: new () => T, read: (table: T) => T | null): T {
  return present(read(new Kind()), "a value");
}
