// A file's constants as tensors.

import { WebPteError } from "../errors.js";
import { BYTES_PER_ELEMENT, type Data, type TensorValue } from "../graph/graph.js";
import { typeOf } from "./dtypes.js";
import { toWords } from "./elements.js";
import { constant, type Expr, int } from "./expr.js";
import * as I from "./int.js";
import { compute, range, Tensor } from "./tensor.js";

/** A kernel binds every part of a split constant, and has few bindings. */
const MOST_PARTS = 5;

/** A constant that is too large for one binding is read through parts that each hold some of its rows. */
function splitRows({ shape, dtype, order }: TensorValue, data: Data, largestBinding: number): Tensor {
  const dim = order?.[0] ?? 0;
  const rowBytes = data.byteLength / shape[dim];
  const rows = Math.floor(largestBinding / (rowBytes * (dtype === "int64" ? 0.5 : 1)));
  if (rows * MOST_PARTS < shape[dim])
    throw new WebPteError("limit", `a weight of ${data.byteLength} bytes is too large for this GPU's bindings`);
  const parts = range(Math.ceil(shape[dim] / rows)).map((p) => {
    const [count, start] = [Math.min(rows, shape[dim] - p * rows), p * rows * rowBytes];
    const read = (offset: number, length: number) => data.read(start + offset, length);
    const part = { key: `${data.key}@${start}+${count}`, byteLength: count * rowBytes, read };
    return new Tensor(shape.with(dim, count), dtype, { kind: "constant", data: part, order });
  });
  const element = (index: I.Int[]): Expr =>
    parts
      .map((part, p) => part.at(index.with(dim, I.sub(index[dim], p * rows))))
      .reduceRight((later, value, p) =>
        int(index[dim])
          .lt((p + 1) * rows)
          .mask(value, later),
      );
  return compute(shape, dtype, element);
}

export function constantTensor(value: TensorValue, data: Data, largestBinding: number): Tensor {
  const { shape, dtype, order } = value;
  if (data.small && data.byteLength === BYTES_PER_ELEMENT[dtype]) {
    const [only] = toWords(data.small, dtype);
    return compute(shape, dtype, () => constant(only, typeOf(dtype)));
  }
  if (data.byteLength > largestBinding) return splitRows(value, data, largestBinding);
  return new Tensor(shape, dtype, { kind: "constant", data, order });
}
