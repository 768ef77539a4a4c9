// The report's page. Python appends the data and this script to index.html.
import type { Case, Report } from "./data.js";
import { details } from "./details.js";
import { cell, html } from "./dom.js";
import { ulpHistogram } from "./plots.js";

const ROWS_AT_ONCE = 200;
const ERRORS = {
  absolute: "Absolute",
  relative: "Relative",
  ulp: "ULP",
  l2: "Relative L2",
  pytorch_l2: "PyTorch's own",
};
const TEXTS = ["Case", "Lowering", "Result"];
const [RESULT, L2] = [2, 6];

const byId = <E extends HTMLElement>(id: string) => document.getElementById(id) as E;
const [filter, onlyFailed] = [byId<HTMLInputElement>("filter"), byId<HTMLInputElement>("failed")];
const report: Report = JSON.parse(byId("data").textContent as string);

function largest(subject: Case, error: keyof typeof ERRORS): number | null {
  const outputs = subject.runs.flat();
  // Only `l2` counts a stray NaN or infinity, and without it the other errors would look small.
  if (error !== "pytorch_l2" && outputs.some(({ l2 }) => l2 === Number.MAX_VALUE)) return Number.MAX_VALUE;
  const known = outputs.flatMap((output) => output[error] ?? []);
  return known.length ? known.reduce((a, b) => Math.max(a, b)) : null;
}

const rows = report.cases.map((subject) => ({
  subject,
  values: [
    subject.name,
    subject.lowering,
    subject.passed ? "passed" : "failed",
    ...Object.keys(ERRORS).map((error) => largest(subject, error as keyof typeof ERRORS)),
  ],
}));
type Row = (typeof rows)[number];

const firstFailure = report.cases.find((subject) => !subject.passed);
const opened = new Set<Case | undefined>([report.cases.length === 1 ? report.cases[0] : undefined]);
const view = { column: RESULT, descending: false, limit: ROWS_AT_ONCE };

function summary(): Element[] {
  const { passed, headline, environments, drift } = report;
  const findings = [
    ...(firstFailure && rows.length > 1 ? [`${firstFailure.name}: ${firstFailure.problems.join("\n")}`] : []),
    ...(drift?.regressions.length ? [drift.regressions.join("\n")] : []),
  ];
  const outputs = report.cases.flatMap((subject) => subject.runs.flat());
  return [
    html("h1", passed ? {} : { class: "failed" }, `${passed ? "Passed" : "Failed"}: ${headline}`),
    ...environments.map(({ browser, adapter, versions }) => html("p", {}, `${adapter} · ${browser} · ${versions}`)),
    ...(drift ? [html("p", {}, `Baseline: ${drift.compared} cases compared, ${drift.missing.length} not run.`)] : []),
    ...findings.map((finding) => html("pre", {}, finding)),
    ...(rows.length > 1 ? [html("h2", {}, "Elements by error in ULP"), ulpHistogram(outputs, report.ulp_bins)] : []),
  ];
}

function sortBy(column: number, descending: boolean): void {
  Object.assign(view, { column, descending });
  rows.sort(({ values: a }, { values: b }) => {
    const [x, y] = [a[column] ?? -1, b[column] ?? -1];
    return (x < y ? -1 : Number(x > y)) * (descending ? -1 : 1);
  });
}

function heading(title: string, column: number): HTMLElement {
  const isNumeric = column >= TEXTS.length;
  const button = html("button", { type: "button" }, title);
  button.onclick = () => {
    sortBy(column, view.column === column ? !view.descending : isNumeric);
    render();
    byId("cases").querySelectorAll<HTMLElement>("thead button")[column].focus();
  };
  const order = view.column !== column ? "none" : view.descending ? "descending" : "ascending";
  return html("th", { "aria-sort": order, class: isNumeric ? "number" : "" }, button);
}

function body({ subject, values }: Row): HTMLElement {
  const button = html("button", { type: "button" }, subject.name);
  const row = html("tr", { class: subject.passed ? "passed" : "failed" }, ...[button, ...values.slice(1)].map(cell));
  const group = html("tbody", {}, row);
  const update = () => {
    button.ariaExpanded = String(opened.has(subject));
    row.nextSibling?.remove();
    if (!opened.has(subject)) return;
    const content = html("td", { colspan: values.length }, ...details(subject, report.ulp_bins));
    group.append(html("tr", { class: "details" }, content));
  };
  button.onclick = () => {
    if (!opened.delete(subject)) opened.add(subject);
    update();
  };
  update();
  return group;
}

function render(): void {
  const words = filter.value.toLowerCase().split(/\s+/);
  const matches = rows.filter(({ subject }) => {
    const text = `${subject.name} ${subject.lowering}`.toLowerCase();
    return !(onlyFailed.checked && subject.passed) && words.every((word) => text.includes(word));
  });
  const head = html("thead", {}, html("tr", {}, ...[...TEXTS, ...Object.values(ERRORS)].map(heading)));
  byId("cases").replaceChildren(html("table", {}, head, ...matches.slice(0, view.limit).map(body)));
  byId("count").textContent = `${matches.length} of ${rows.length} cases. Each error is the largest in its case.`;
  byId("more").hidden = matches.length <= view.limit;
}

filter.oninput = onlyFailed.onchange = render;
byId("more").onclick = () => {
  view.limit += ROWS_AT_ONCE;
  render();
};
byId("summary").append(...summary());
sortBy(L2, true);
if (firstFailure) sortBy(RESULT, false);
render();
