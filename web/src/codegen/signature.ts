// A step's structure as text, with its tensors numbered. Equal texts need the same kernels, as repeated layers do.
import type { Step } from "../fuse/inline.js";
import type { Layout } from "../fuse/layout.js";
import { type Expr, named } from "../lower/expr.js";
import type { Atom, Int } from "../lower/int.js";
import type { Tensor } from "../lower/tensor.js";

export function signatureOf(step: Step, layout: Layout): { text: string; tensors: Tensor[] } {
  const numbers = new Map<object, string>();
  const tensors: Tensor[] = [];
  const lines: string[] = [];
  const once =
    <T extends object>(describe: (node: T) => string) =>
    (node: T): string =>
      numbers.get(node) ?? (numbers.set(node, `@${lines.push(describe(node))}`).get(node) as string);

  const int = (x: Int): string =>
    typeof x === "number"
      ? `${x}`
      : x.terms.map((term) => `${term.coefficient}${term.atoms.map(atom).join("")}`).join("+");
  const atom = once((x: Atom): string => {
    if (x.kind === "var") return `var ${int(x.extent)}`;
    if (x.kind === "unknown") return `unknown ${x.slot}`;
    return x.kind === "value" ? `value ${expr(x.expr)} ${x.lo} ${x.hi}` : `${x.kind} ${int(x.a)} ${int(x.b)}`;
  });
  const tensor = once((x: Tensor): string => {
    tensors.push(x);
    return `${x.dtype} ${x.shape.map(int)} ${layout.order(x)}`;
  });
  const detail = ({ def }: Expr): string => {
    if (def.kind === "load") return `${tensor(def.tensor)} ${def.index.map(int)}`;
    if (def.kind === "reduce") return `${def.reducer} ${def.vars.map(atom)}`;
    if (def.kind === "int") return int(def.value);
    if (def.kind === "const") return `${def.value} ${1 / def.value < 0}`;
    return def.kind === "host" ? `${def.value.slot}` : def.kind === "check" ? def.problem : def.name;
  };
  const expr = once((x: Expr): string => `${x.type} ${x.def.kind} ${detail(x)} ${x.args.map(expr)}`);

  const { target, vars, index, value, when, combine, checkedBy } = step;
  const combined = combine?.(named("old", target.type), named("new", target.type));
  const head = [tensor(target), target.source.kind, vars.map(atom), index.map(int), checkedBy];
  const expressions = [value, when, combined].map((x) => x && expr(x));
  return { text: [...head, ...expressions, ...lines].join("\n"), tensors };
}
