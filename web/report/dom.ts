// Strings always become text nodes or attribute values, so a report's names are never markup.
type Child = Node | string;
type Attributes = Record<string, string | number>;

function filled<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

export const html = (tag: string, attributes: Attributes, ...children: Child[]) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag: string, attributes: Attributes, ...children: Child[]) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function formatNumber(value: number | null): string {
  if (value === null) return "";
  if (value === Number.MAX_VALUE) return "inf";
  return value === 0 || (value >= 0.01 && value < 1e5) ? String(Number(value.toPrecision(3))) : value.toExponential(1);
}

/** Numbers, and the nulls that stand for missing ones, are aligned to the right. */
export type Cell = Child | number | null;

export const isNumeric = (value: Cell): value is number | null => value === null || typeof value === "number";

export const cell = (value: Cell) =>
  isNumeric(value) ? html("td", { class: "number" }, formatNumber(value)) : html("td", {}, value);

export function table(titles: string[], rows: Cell[][]): HTMLElement {
  const heads = titles.map((title, column) => html("th", isNumeric(rows[0][column]) ? { class: "number" } : {}, title));
  return html("table", {}, html("tr", {}, ...heads), ...rows.map((row) => html("tr", {}, ...row.map(cell))));
}
