// Small helpers for the page. Text always goes in as text.

export const byId = <T extends HTMLElement = HTMLElement>(id: string) => document.getElementById(id) as T;

export function create<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showFigures(list: HTMLElement, figures: Record<string, string | number>): void {
  const entry = ([name, value]: [string, unknown]) =>
    create("div", {}, create("dt", {}, name), create("dd", {}, `${value}`));
  list.replaceChildren(...Object.entries(figures).map(entry));
}

/** A row that is filled to `share` of its width. */
export function bar(tag: "li" | "summary", share: number, ...cells: (Node | string)[]): HTMLElement {
  const row = create(
    tag,
    { className: "bar" },
    ...cells.map((cell) => (cell instanceof Node ? cell : create("span", {}, cell))),
  );
  row.style.setProperty("--share", `${Math.max(0, share) * 100}%`);
  return row;
}

export function showRanking(list: HTMLElement, names: string[], scores: ArrayLike<number>, count: number): void {
  const best = names
    .map((_, i) => i)
    .sort((a, b) => scores[b] - scores[a])
    .slice(0, count);
  list.replaceChildren(...best.map((i) => bar("li", scores[i], names[i], scores[i].toFixed(2))));
}

/** Takes files that are dropped on `zone`, or chosen in its file input. */
export function onFiles(zone: HTMLElement, take: (files: File[]) => void): void {
  const input = zone.querySelector("input") as HTMLInputElement;
  const deliver = (files?: FileList | null) => files?.length && take([...files]);
  input.onchange = () => {
    deliver(input.files);
    input.value = ""; // so that the same file can be chosen again
  };
  zone.ondragover =
    zone.ondragleave =
    zone.ondrop =
      (event) => {
        event.preventDefault();
        zone.classList.toggle("over", event.type === "dragover");
        if (event.type === "drop") deliver(event.dataTransfer?.files);
      };
}

export function onSubmit(form: HTMLElement, submit: () => void): void {
  form.onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
}

/** Calls `stop` when the visitor goes to another view. */
export const onLeave = (stop: () => void) => addEventListener("hashchange", stop);

export const nextFrame = () => new Promise(requestAnimationFrame);
export const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export const formatMs = (ms: number) => (ms < 1000 ? `${ms.toPrecision(3)} ms` : `${(ms / 1000).toFixed(1)} s`);
export const formatBytes = (bytes: number) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;

export async function timed<T>(work: () => Promise<T>): Promise<[result: T, ms: number]> {
  const start = performance.now();
  return [await work(), performance.now() - start];
}
