// What an entry of the op table looks like.
import type { DType } from "../graph/graph.js";
import type { Expr, HostFloat } from "./expr.js";
import type { Int } from "./int.js";
import type { Tensor } from "./tensor.js";

export type Scalar = Int | HostFloat | boolean;

/** An argument or a result. None arrives as `undefined`, so that parameter defaults apply. */
export type Traced = Tensor | Scalar | string | undefined | readonly Traced[];

export interface Context {
  /** The dtype that the file records for the first result. A result of another dtype is cast to it. */
  dtype: DType;
  /** The same for every result. */
  dtypes: readonly DType[];
  /** The value of a one-element tensor, at most `limit` if given. It costs a read-back unless it is an input's element. */
  read(x: Tensor, limit?: number): Scalar;
  /** A scalar that the host computes from others before each run. */
  derive(type: "int" | "float" | "bool", from: readonly Scalar[], compute: (...values: number[]) => number): Scalar;
  /** From here on, `updated` stands wherever `x` did: an in-place op. */
  mutate(x: Tensor, updated: Tensor): Tensor;
  /** An i32 that differs for every call and every run. */
  seed(): Expr;
}

/** Takes the schema's arguments in order. Overloads share an entry and are told apart by their arguments. */
export type Op = (context: Context, ...args: never[]) => Traced;

export type OpTable = Record<string, Op>;
