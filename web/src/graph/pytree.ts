// PyTorch's JSON description of how a method's flat inputs nest in tuples and dicts.

interface TreeSpec {
  type: string | null;
  context: string;
  children_spec: TreeSpec[];
}

function keysIn({ type, context, children_spec }: TreeSpec, key?: unknown): (string | undefined)[] {
  if (type === null) return [typeof key === "string" ? key : undefined];
  const keys = type === "builtins.dict" ? JSON.parse(context) : [];
  return children_spec.flatMap((child, i) => keysIn(child, keys[i]));
}

/** For each input, its keyword or its key in a dict. A method runs without names, so a bad description gives none. */
export function leafKeys(encoded: string): (string | undefined)[] {
  try {
    return keysIn(JSON.parse(encoded)[1]);
  } catch {
    return [];
  }
}
