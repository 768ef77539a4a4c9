// What a file may ask of the reader. docs/files.md states these figures.
import { WebPteError } from "../errors.js";

export const MAX_RANK = 16;
export const MAX_ELEMENTS = 2 ** 40;
export const MAX_ITEMS = 2_000_000;

export function pastLimit(what: string, limit: number): WebPteError {
  return new WebPteError("limit", `The file has more than ${limit} ${what}, which is the limit.`);
}

/**
 * Counts the work of reading one program. Tables can share their lists and calls can share a blob,
 * so a file's size alone does not bound the graph that it describes.
 */
export class Budget {
  private spent = 0;

  spend(items: number): void {
    this.spent += items;
    if (this.spent > MAX_ITEMS) throw pastLimit("items (values, instructions and list entries)", MAX_ITEMS);
  }
}
