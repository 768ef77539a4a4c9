// The order in which each stored tensor's dimensions lie in memory.
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { isReduction, type Load, loadsOf } from "../lower/rewrite.js";
import { range, stored, Tensor, type Write, writesOf } from "../lower/tensor.js";
import type { Properties } from "./properties.js";
import { isAttention, sidesOf } from "./roles.js";

export class Layout {
  private readonly orders = new Map<Tensor, readonly number[]>();

  /** `tensors` come after their inputs; `given` overrides what they would choose. */
  constructor(tensors: readonly Tensor[], given: ReadonlyMap<Tensor, readonly number[]>) {
    for (const tensor of tensors) this.orders.set(tensor, given.get(tensor) ?? this.choose(tensor));
  }

  /** Dimensions from the outermost to the innermost. */
  order(tensor: Tensor): readonly number[] {
    return this.orders.get(tensor) ?? range(tensor.rank);
  }

  /** The position of an element in its buffer. */
  address(tensor: Tensor, index: readonly Int[]): Int {
    return addressIn(this.order(tensor), tensor.shape, index);
  }

  /** How far an address moves in the first `steps` of `v`. */
  static distance(address: Int, v: Var, steps: number): number {
    const at = (value: number) =>
      I.evaluate(address, (atom) => (atom === v ? value : atom.kind === "unknown" ? atom.hint : 0));
    return Math.abs(at(steps) - at(0));
  }

  /** How far an address moves, on average, for a step of `v`. */
  static stride(address: Int, v: Var): number {
    const last = Math.max(I.hint(v.extent) - 1, 1);
    return Layout.distance(address, v, last) / last;
  }

  private choose(tensor: Tensor): readonly number[] {
    const { source } = tensor;
    if ("order" in source && source.order) return source.order;
    if (source.kind === "written" && source.base) return this.order(source.base);
    const [write] = writesOf(tensor);
    const inner = write && tensor.rank > 1 ? this.innerDims(write) : [];
    return [...range(tensor.rank).filter((d) => !inner.includes(d)), ...inner];
  }

  /** The dimensions along which the largest input is contiguous: this carries channels-last from one convolution to the next. */
  private innerDims({ value, index }: Write): number[] {
    const size = (x: { def: { tensor: Tensor } }) => I.hint(x.def.tensor.numel);
    const [largest] = loadsOf(value).sort((a, b) => size(b) - size(a));
    if (!largest) return [];
    const address = this.address(largest.def.tensor, largest.def.index);
    const strides = index.flatMap((i, dim) => I.freeVars(i).map((v) => ({ dim, stride: Layout.stride(address, v) })));
    // A resize computes its positions, so only its batch and channels have strides.
    const isResampled = I.freeVars(index[index.length - 1]).some((v) => largest.free.includes(v));
    const moving = strides.filter((each) => each.stride > 0).sort((a, b) => a.stride - b.stride || b.dim - a.dim);
    if (!strides.at(-1)?.stride && !(isResampled && moving[0]?.stride === 1)) return [];
    // A group norm cuts the channels in two, and the halves stay together.
    const [{ dim }, next] = moving;
    return next?.dim === dim - 1 ? [next.dim, dim] : [dim];
  }
}

const addressIn = (order: readonly number[], shape: readonly Int[], index: readonly Int[]): Int =>
  I.ravel(
    order.map((d) => index[d]),
    order.map((d) => shape[d]),
  );

/**
 * Orders each weight the way that its product walks it: along the sum, with the outputs innermost.
 * A weight that the file has in another order is repacked at load.
 */
export function repackWeights(tensors: readonly Tensor[], properties: Properties): Map<Tensor, readonly number[]> {
  const orders = new Map<Tensor, readonly number[]>();
  const repack = ({ def: { tensor, index } }: Load, walk: readonly Var[]): void => {
    if (tensor.rank < 2 || !properties.of(tensor).constant || orders.has(tensor)) return;
    const depth = (d: number) => Math.max(-1, ...I.freeVars(index[d]).map((v) => walk.indexOf(v)));
    const order = range(tensor.rank).sort((a, b) => depth(a) - depth(b));
    if (tensor.source.kind === "constant") {
      const inFile = addressIn(tensor.source.order ?? range(tensor.rank), tensor.shape, index);
      if (addressIn(order, tensor.shape, index) === inFile) return;
      tensor.source = stored(new Tensor(tensor.shape, tensor.dtype, tensor.source)).source;
    }
    orders.set(tensor, order);
  };
  const unpack = properties.unpacker();
  for (const { source } of tensors) {
    if (source.kind !== "computed" || !isReduction(source.value) || isAttention(source.value)) continue;
    const weight = sidesOf(source.value)?.[1];
    const innermost = I.soleAtom(source.index[source.order?.at(-1) ?? source.index.length - 1] ?? 0) as Var;
    for (const read of weight ? loadsOf(unpack(weight)) : [])
      if (read.free.includes(innermost)) repack(read, [...source.value.def.vars, innermost]);
  }
  return orders;
}
