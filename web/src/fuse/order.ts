// The tensors that the results depend on, each after its inputs.
import { inputsOf, type Tensor } from "../lower/tensor.js";

export interface Dependencies {
  /** In the program's own order, as far as possible. */
  tensors: Tensor[];
  inputs: Map<Tensor, Tensor[]>;
  users: Map<Tensor, Tensor[]>;
}

export function dependenciesOf(roots: readonly Tensor[]): Dependencies {
  const inputs = new Map<Tensor, Tensor[]>();
  const users = new Map<Tensor, Tensor[]>(roots.map((root) => [root, []]));
  for (const tensor of users.keys()) {
    inputs.set(tensor, inputsOf(tensor));
    for (const input of inputsOf(tensor)) {
      if (!users.has(input)) users.set(input, []);
      users.get(input)?.push(tensor);
    }
  }
  // Only tensors that a pass has added are younger than their users, so this recursion stays shallow.
  const ordered = new Set<Tensor>();
  const visit = (tensor: Tensor): void => {
    if (ordered.has(tensor)) return;
    inputs.get(tensor)?.forEach(visit);
    ordered.add(tensor);
  };
  [...users.keys()].sort((a, b) => a.id - b.id).forEach(visit);
  return { tensors: [...ordered], inputs, users };
}
