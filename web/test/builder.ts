// Builds a method call by call, for work on plans that needs no exported file. Weights have no contents.
import { type Argument, BYTES_PER_ELEMENT, type DType, type Method, type Ref } from "../src/graph/graph.js";

export class Builder {
  readonly method: Method = { name: "forward", values: [], inputs: [], outputs: [], instructions: [] };

  input(...shape: number[]): Ref {
    const ref = this.method.values.push({ kind: "tensor", dtype: "float32", shape }) - 1;
    this.method.inputs.push(ref);
    return { ref };
  }

  weight(dtype: DType, ...shape: number[]): Ref {
    const byteLength = shape.reduce((a, b) => a * b, BYTES_PER_ELEMENT[dtype]);
    const data = { key: `${this.method.values.length}`, byteLength, read: async () => new Uint8Array() };
    return { ref: this.method.values.push({ kind: "tensor", dtype, shape, data }) - 1 };
  }

  call(op: string, ...args: Argument[]): Ref {
    return this.typed("float32", op, ...args);
  }

  typed(dtype: DType, op: string, ...args: Argument[]): Ref {
    const ref = this.method.values.push({ kind: "tensor", dtype, shape: [] }) - 1;
    this.method.instructions.push({ kind: "call", op, args, outputs: [ref] });
    this.method.outputs = [{ ref }];
    return { ref };
  }
}
