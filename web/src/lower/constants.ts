// A file's constants, and a run's inputs, as tensors. The GPU holds 32-bit words, so narrower elements are unpacked.
import { WebPteError } from "../errors.js";
import { BYTES_PER_ELEMENT, type Data, type DType, type TensorValue } from "../graph/graph.js";
import { typeOf } from "./dtypes.js";
import { toWords } from "./elements.js";
import { constant, type Expr, int, op } from "./expr.js";
import type { Int } from "./int.js";
import * as I from "./int.js";
import { compute, range, type Source, Tensor } from "./tensor.js";

/** A kernel binds every part of a split constant, and has few bindings. */
const MOST_PARTS = 5;

const perWord = (dtype: DType): number => 4 / BYTES_PER_ELEMENT[dtype];

function unpack(word: Expr, position: Int, dtype: DType): Expr {
  const part = int(I.mod(position, perWord(dtype)));
  return op(`unpack_${dtype === "bool" ? "uint8" : dtype}`, typeOf(dtype) === "f32" ? "f32" : "i32", [word, part]);
}

/** The word that holds each element, and the element's position, where elements are packed end to end. */
function flatWords(shape: readonly Int[], dtype: DType, order: readonly number[], source: Source) {
  const words = new Tensor([I.ceilDiv(I.product(shape), perWord(dtype))], "int32", source);
  const inOrder = (sizes: readonly Int[]) => order.map((d) => sizes[d]);
  return (index: readonly Int[]): [Expr, Int] => {
    const position = I.ravel(inOrder(index), inOrder(shape));
    return [words.at([I.div(position, perWord(dtype))]), position];
  };
}

export function inputTensor(shape: readonly Int[], dtype: DType, position: number): Tensor {
  const source = { kind: "input", position } as const;
  if (dtype !== "uint8" && dtype !== "bool") return new Tensor(shape, dtype, source);
  const locate = flatWords(shape, dtype, range(shape.length), source);
  return compute(shape, dtype, (index) => unpack(...locate(index), dtype));
}

/** A weight stays packed if its words can run along one dimension, for then they can be put in any order. */
function narrowConstant({ shape, dtype, order = range(shape.length) }: TensorValue, data: Data): Tensor {
  const count = perWord(dtype);
  const innermost = order.findLast((d) => shape[d] > 1) ?? 0;
  const dim = [innermost, 1].find((d) => shape[d] % count === 0);
  const locate = flatWords(shape, dtype, order, { kind: "constant", data });
  if (dim === undefined || shape.length < 2) return compute(shape, dtype, (index) => unpack(...locate(index), dtype));

  const wordShape = shape.with(dim, shape[dim] / count);
  const bits = 32 / count;
  const gathered = (index: Int[]): Expr =>
    range(count)
      .map((part) => locate(index.with(dim, I.add(I.mul(index[dim], count), part))))
      .map(([word, position]) => word.call("shift_right", int(I.mul(I.mod(position, count), bits))).and(2 ** bits - 1))
      .reduce((packed, field, part) => packed.or(field.call("shift_left", part * bits)));
  const words =
    dim === innermost
      ? new Tensor(wordShape, "int32", { kind: "constant", data, order })
      : compute(wordShape, "int32", gathered, { keep: true });
  const element = (index: Int[]) => unpack(words.at(index.with(dim, I.div(index[dim], count))), index[dim], dtype);
  return compute(shape, dtype, element, { unpacks: true });
}

/** A constant that is too large for one binding is read through parts that each hold some of its rows. */
function splitRows(value: TensorValue, data: Data, largestBinding: number): Tensor {
  const { shape, dtype, order } = value;
  const dim = order?.[0] ?? 0;
  const rowBytes = data.byteLength / shape[dim];
  // Whole quads of rows keep loads aligned.
  const rows = Math.floor(largestBinding / rowBytes / 4) * 4;
  if (rows * MOST_PARTS < shape[dim])
    throw new WebPteError("limit", `a weight of ${data.byteLength} bytes is too large for this GPU's bindings`);
  const parts = range(Math.ceil(shape[dim] / rows)).map((p) => {
    const [count, start] = [Math.min(rows, shape[dim] - p * rows), p * rows * rowBytes];
    const read = (offset: number, length: number) => data.read(start + offset, length);
    const part = { key: `${data.key}@${start}+${count}`, byteLength: count * rowBytes, read };
    return constantTensor({ ...value, shape: shape.with(dim, count) }, part, largestBinding);
  });
  const isBefore = (row: Int, p: number) => int(row).lt(p * rows);
  const element = (index: Int[]): Expr =>
    parts
      .map((part, p) => part.at(index.with(dim, I.sub(index[dim], p * rows))))
      .reduceRight((later, each, p) => isBefore(index[dim], p + 1).mask(each, later));
  return compute(shape, dtype, element, { unpacks: true });
}

export function constantTensor(value: TensorValue, data: Data, largestBinding: number): Tensor {
  const { shape, dtype, order } = value;
  if (data.small && data.byteLength === BYTES_PER_ELEMENT[dtype]) {
    const [only] = toWords(data.small, dtype);
    return compute(shape, dtype, () => constant(only, typeOf(dtype)));
  }
  if (data.byteLength > largestBinding) return splitRows(value, data, largestBinding);
  if (BYTES_PER_ELEMENT[dtype] < 4) return narrowConstant(value, data);
  return new Tensor(shape, dtype, { kind: "constant", data, order });
}
