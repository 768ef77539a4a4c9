// From the op names in files to the keys of the op table.
import { corrupt, quote } from "../format/refusals.js";

const RENAMED = new Map([
  ["executorch_prim.et_view", "view"],
  ["dim_order_ops._to_dim_order_copy", "_to_copy"],
  ["dim_order_ops._clone_dim_order", "clone"],
  ["dim_order_ops._empty_dim_order", "empty"],
]);

export function opName(namespace: string, name: string): string {
  const qualified = `${namespace}.${name}`;
  // Op names end up in reports and shader labels, so they hold nothing but identifiers.
  if (!/^\w{1,100}\.\w{1,100}$/.test(qualified)) throw corrupt(`${quote(qualified)} is not the name of an op`);
  if (/^(sym_size|sym_numel|_local_scalar_dense)$/.test(name)) return name;
  if (/^(sdpa_with_kv_cache|update_cache|custom_sdpa)$/.test(name)) return `llama.${name}`;
  if (namespace === "aten") return /^(_to|index)_copy$/.test(name) ? name : name.replace(/_copy$/, "");
  return RENAMED.get(qualified) ?? qualified.replace(/^executorch_prim\./, "prim.");
}

const MUTATED = new Map([
  ["llama.sdpa_with_kv_cache", [3, 4]],
  ["llama.update_cache", [1]],
  ["llama.update_cache_with_indices", [1]],
  ["et_vk.adamw_step", [0, 1, 2]],
]);

export function isInPlace(op: string): boolean {
  return /[^_]_$/.test(op);
}

/** The positions of the arguments that an op writes to. */
export function mutatedArguments(op: string): number[] {
  return MUTATED.get(op) ?? (isInPlace(op) ? [0] : []);
}
