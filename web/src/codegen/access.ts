// How a kernel's variables move through memory, which decides how threads are laid over them.
import { Layout } from "../fuse/layout.js";
import type { Expr } from "../lower/expr.js";
import type { Int, Var } from "../lower/int.js";
import * as I from "../lower/int.js";
import { loadsOf } from "../lower/rewrite.js";

/** The address that `x` reads in its largest input. */
export function mainAddress(x: Expr, layout: Layout, along?: readonly Var[]): Int {
  const loads = loadsOf(x).filter((load) => !along || load.free.some((v) => along.includes(v)));
  const [largest] = loads.sort((a, b) => I.hint(b.def.tensor.numel) - I.hint(a.def.tensor.numel));
  return largest ? layout.address(largest.def.tensor, largest.def.index) : 0;
}

/** From the variable that moves `address` the most to the one that moves it least. Those that don't move it go first. */
export function inMemoryOrder(vars: readonly Var[], address: Int): Var[] {
  const strides = new Map(vars.map((v) => [v, Layout.stride(address, v) || Number.MAX_VALUE]));
  return vars.toSorted((a, b) => (strides.get(b) as number) - (strides.get(a) as number));
}

export const powerOfTwoAbove = (x: number): number => 2 ** Math.ceil(Math.log2(Math.max(x, 1)));
