// Any .pte: its signature, its fused kernels and their times.
import { formatSpec } from "../../src/api/signature.js";
import {
  type DispatchInfo,
  type FileSource,
  load,
  type Model,
  type ModelMethod,
  type ValueSpec,
} from "../../src/index.js";
import { bar, byId, create, formatBytes, formatMs, onFiles, onSubmit, showFigures, timed } from "../dom.js";
import { exampleInput, formatOutput } from "../examples.js";
import type { Status } from "../status.js";

const MAX_TIMED_RUNS = 30;
const TIMING_MS = 1000;

function inputRow(spec: ValueSpec, position: number): HTMLElement {
  const title = create("code", {}, formatSpec({ name: `input ${position}`, ...spec }));
  if (spec.kind !== "tensor" || !spec.dynamic) return create("div", {}, title);
  return create(
    "label",
    {},
    title,
    create("input", { type: "text", name: `${position}`, value: spec.shape.join(", ") }),
  );
}

function chosenShapes({ signature }: ModelMethod): number[][] {
  const form = new FormData(byId<HTMLFormElement>("inspect-form"));
  return signature.inputs.map((spec, position) => {
    const typed = form.get(`${position}`) as string | null;
    return typed?.match(/\d+/g)?.map(Number) ?? (spec.kind === "tensor" ? spec.shape : []);
  });
}

function showKernels(dispatches: (DispatchInfo & { ms?: number })[]): void {
  const slowest = dispatches.reduce((most, { ms = 0 }) => Math.max(most, ms), Number.MIN_VALUE);
  const rows = dispatches.map(({ kernel, ops, shape, wgsl, ms }) => {
    const fused = `[${shape.join(", ")}] ${[...new Set(ops)].join(" · ")}`;
    const time = ms === undefined ? "WGSL" : formatMs(ms);
    const row = create("details", {}, bar("summary", (ms ?? 0) / slowest, create("b", {}, kernel), fused, time));
    row.addEventListener("toggle", () => row.append(create("pre", { tabIndex: 0 }, wgsl)), { once: true });
    return row;
  });
  byId("kernels").replaceChildren(...rows);
}

async function showPlan(method: ModelMethod): Promise<Record<string, string | number>> {
  const { dispatches, bytes } = await method.describe(chosenShapes(method));
  const figures = {
    Ops: Object.values(method.signature.ops).reduce((a, b) => a + b, 0),
    "Fused kernels": dispatches.length,
    Weights: formatBytes(bytes.weights),
    Activations: formatBytes(bytes.activations),
  };
  showFigures(byId("inspect-figures"), figures);
  showKernels(dispatches);
  return figures;
}

async function showMethod(method: ModelMethod): Promise<void> {
  const { inputs, ops } = method.signature;
  byId("inputs").replaceChildren(...inputs.map(inputRow));
  const chips = Object.entries(ops).sort(([, a], [, b]) => b - a);
  byId("ops").replaceChildren(...chips.map(([op, count]) => create("span", { className: "chip" }, `${op} × ${count}`)));
  for (const id of ["kernels", "inspect-figures"]) byId(id).replaceChildren();
  byId("outputs").hidden = true;
  await showPlan(method);
}

async function runAndProfile(method: ModelMethod): Promise<void> {
  const figures = await showPlan(method);
  const shapes = chosenShapes(method);
  const inputs = method.signature.inputs.map((spec, position) => exampleInput(spec, shapes[position]));
  const [outputs, firstMs] = await timed(() => method.run(...inputs));
  Object.assign(byId("outputs"), { hidden: false, textContent: outputs.map(formatOutput).join("\n") });
  const times: number[] = [];
  for (const end = performance.now() + TIMING_MS; times.length < MAX_TIMED_RUNS && performance.now() < end; ) {
    times.push((await timed(() => method.run(...inputs)))[1]);
  }
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  showFigures(byId("inspect-figures"), { ...figures, "First run": formatMs(firstMs), "Median run": formatMs(median) });
  showKernels(await method.profile(...inputs));
}

export function inspect(status: Status): void {
  const chooser = byId<HTMLSelectElement>("method");
  let model: Model | undefined;

  const withMethod = (activity: string, work: (method: ModelMethod) => Promise<void>) =>
    status.attempt(async () => {
      if (!model) return;
      status.busy(activity);
      await work(model.method(chooser.value));
      status.say();
    });

  function open(name: string, source: FileSource, data: File[] = []): void {
    status.attempt(async () => {
      model?.dispose();
      model = undefined;
      byId("inspected").hidden = true;
      status.busy(`Loading ${name}`);
      model = await load(source, { data });
      chooser.replaceChildren(...model.methods.map(({ name }) => new Option(name, name, false, name === "forward")));
      byId("model-name").textContent = name;
      byId("inspected").hidden = false;
    });
    withMethod("Compiling", showMethod);
  }

  onFiles(byId("model-drop"), (files) => {
    const program = files.find(({ name }) => !/\.ptd$/i.test(name)) ?? files[0];
    open(
      program.name,
      program,
      files.filter((file) => file !== program),
    );
  });
  byId("inspect-example").onclick = () => open("coral.pte", "coral.pte");
  chooser.onchange = () => withMethod("Compiling", showMethod);
  onSubmit(byId("inspect-form"), () => withMethod("Running on random inputs", runAndProfile));
}
