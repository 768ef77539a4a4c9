// Equal expressions are one object, so `===` compares them and shared work is emitted once.

let table = new Map<string, unknown>();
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

/** Gives a compilation a table of its own, so that it may pause for others, and its expressions go when it does. */
export function* withInterning<Step, Result>(steps: Generator<Step, Result>): Generator<Step, Result> {
  const own = new Map<string, unknown>();
  for (;;) {
    const outer = table;
    let next: IteratorResult<Step, Result>;
    try {
      table = own;
      next = steps.next();
    } finally {
      table = outer;
    }
    if (next.done) return next.value;
    yield next.value;
  }
}
