// Everything that is known about one case.
import type { Case } from "./data.js";
import { type Cell, formatNumber, html, table } from "./dom.js";
import { layerPlot, ulpHistogram } from "./plots.js";

const MOST_ROWS = 20;

const list = (numbers: number[]) => `[${numbers.join(", ")}]`;

function describeTolerance({ tolerance }: Case): string {
  if (!tolerance) return "a multiple of PyTorch's own error";
  const limits = Object.entries(tolerance).filter(([, limit]) => limit);
  return limits.map(([name, limit]) => `${name} ${formatNumber(limit)}`).join(", ") || "exact";
}

function kernelRows({ kernels }: Case): Cell[][] {
  const groups = new Map<string, [string, string, string, number, number]>();
  for (const { kernel, ops, shape, ms } of kernels) {
    const names: [string, string, string] = [kernel, [...new Set(ops)].join(" "), list(shape)];
    const [, , , count, total] = groups.get(String(names)) ?? [...names, 0, 0];
    groups.set(String(names), [...names, count + 1, total + ms]);
  }
  return [...groups.values()].sort((a, b) => b[4] - a[4]);
}

function section(title: string, titles: string[], rows: Cell[][]): Element[] {
  const heading = rows.length > MOST_ROWS ? `${title} (${MOST_ROWS} of ${rows.length})` : title;
  return rows.length ? [html("h3", {}, heading), table(titles, rows.slice(0, MOST_ROWS))] : [];
}

export function details(subject: Case, bins: number[]): Element[] {
  const { problems, notes, environment, inputs, layers, quantization_l2: loss } = subject;
  const outputs = subject.runs
    .flatMap((run, r) => run.map((output, o) => ({ ...output, run: r, name: `run ${r}, output ${o}` })))
    .sort((a, b) => Number(!a.problem) - Number(!b.problem) || b.l2 - a.l2);
  const facts = [
    `Tolerance: ${describeTolerance(subject)}.${environment ? ` Adapter: ${environment.adapter}.` : ""}`,
    ...(loss === null ? [] : [`Quantization alone changes the outputs by ${formatNumber(loss)} (relative L2).`]),
    ...notes,
  ];
  return [
    ...(problems.length ? [html("pre", {}, problems.join("\n"))] : []),
    ...facts.map((fact) => html("p", {}, fact)),
    ...(layers.length ? [html("h3", {}, "Relative L2 error by layer"), layerPlot(layers)] : []),
    ...section(
      "Outputs",
      ["Output", "Type", "Inputs", "Relative L2", "PyTorch's own"],
      outputs.map((o) => [o.name, (o.dtype ?? "scalar") + list(o.shape), inputs[o.run] ?? "", o.l2, o.pytorch_l2]),
    ),
    ...(outputs.length ? [html("h3", {}, "Elements by error in ULP"), ulpHistogram(outputs, bins)] : []),
    ...section(
      "Worst elements",
      ["Output", "Index", "Browser", "Float64"],
      outputs.flatMap(({ name, worst }) => worst.map((each) => [name, list(each.index), each.actual, each.expected])),
    ),
    ...section("Kernel times", ["Kernel", "Ops", "Result", "Dispatches", "ms"], kernelRows(subject)),
  ];
}
