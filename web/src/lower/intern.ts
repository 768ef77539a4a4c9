// Equal expressions are one object, so `===` compares them and shared work is emitted once.

const table = new Map<string, unknown>();
let lastId = 0;

export const nextId = (): number => ++lastId;

export function intern<T>(key: string, make: (id: number) => T): T {
  let node = table.get(key) as T | undefined;
  if (node === undefined) {
    node = make(nextId());
    table.set(key, node);
  }
  return node;
}

/** Runs one compilation and then forgets its expressions, so that the table doesn't grow with the page's age. */
export function withInterning<T>(compile: () => T): T {
  try {
    return compile();
  } finally {
    table.clear();
  }
}
