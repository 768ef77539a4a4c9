import type { Comparison, Layer } from "./data.js";
import { formatNumber, svg } from "./dom.js";

const WIDTH = 760;

const label = (x: number, y: number, anchor: string, text: string) =>
  svg("text", { x, y, "text-anchor": anchor }, text);

const plot = (name: string, height: number, marks: Element[]) =>
  svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img", "aria-label": name }, ...marks);

/** Heights are logarithmic, so that one stray element shows beside a million good ones. */
export function ulpHistogram(outputs: Comparison[], bins: number[]): Element {
  const names = [...bins.map((end) => `≤ ${end}`), "more"];
  const counts = names.map((_, bin) => outputs.reduce((sum, output) => sum + (output.histogram[bin] ?? 0), 0));
  const [base, step, tallest] = [90, WIDTH / names.length, Math.log1p(Math.max(1, ...counts))];
  const bars = counts.flatMap((count, bin) => {
    const [middle, height] = [(bin + 0.5) * step, (72 * Math.log1p(count)) / tallest];
    return [
      svg("rect", { x: middle - 0.4 * step, y: base - height, width: 0.8 * step, height, fill: "var(--first)" }),
      label(middle, base - height - 4, "middle", count ? count.toLocaleString("en") : ""),
      label(middle, base + 15, "middle", names[bin]),
    ];
  });
  return plot("Elements by error in ULP", 112, [svg("line", { x1: 0, x2: WIDTH, y1: base, y2: base }), ...bars]);
}

const SERIES = [
  ["pytorch", "made by PyTorch", "var(--faint)"],
  ["inherited", "inherited", "var(--second)"],
  ["made", "made here", "var(--first)"],
] as const;

export function layerPlot(layers: Layer[]): Element {
  const [left, top, bottom, least] = [44, 28, 200, -9];
  const exponent = (error: number) => Math.min(1, Math.max(least, Math.log10(error)));
  const most = Math.ceil(Math.max(-5, ...layers.flatMap((layer) => SERIES.map(([key]) => exponent(layer[key])))));
  const x = (position: number) => left + ((position + 0.5) * (WIDTH - left)) / layers.length;
  const y = (power: number) => bottom - ((power - least) * (bottom - top)) / (most - least);

  const grid = Array.from({ length: most - least + 1 }, (_, step) => least + step).flatMap((power) => [
    svg("line", { x1: left, x2: WIDTH, y1: y(power), y2: y(power) }),
    label(left - 6, y(power) + 4, "end", `${power === least ? "≤" : ""}1e${power}`),
  ]);
  const curves = SERIES.flatMap(([key, name, colour], order) => {
    const points = layers.map((layer, position) => `${x(position)},${y(exponent(layer[key]))}`).join(" ");
    return [
      svg("polyline", { points, fill: "none", stroke: colour, "stroke-width": 1.5 }),
      svg("rect", { x: left + 130 * order, y: 9, width: 14, height: 3, fill: colour }),
      label(left + 130 * order + 20, 14, "start", name),
    ];
  });
  const dots = layers.map(({ operation, made, problem }, position) => {
    const title = svg("title", {}, `${operation.op} ${operation.module}: ${formatNumber(made)}\n${operation.source}`);
    const look = problem ? { r: 5, fill: "var(--bad)" } : { r: 2.5, fill: "var(--first)" };
    return svg("circle", { cx: x(position), cy: y(exponent(made)), ...look }, title);
  });
  const axis = label(WIDTH / 2, bottom + 20, "middle", `${layers.length} stored results, in the order of computation`);
  return plot("Relative L2 error by layer", 228, [...grid, ...curves, ...dots, axis]);
}
