// The server drives the harness page, in a frame here, just as it drives a headless browser in the tests.
import { byId, create, pause } from "../dom.js";
import { ask, fetchAsset } from "../server.js";
import type { Status } from "../status.js";

interface Progress {
  total: number;
  cases: { name: string; problems: string[] }[];
  error: string | null;
  reports: Record<string, string> | null;
}

function show({ total, cases }: Progress): void {
  const squares = Array.from({ length: total }, (_, i) => {
    const result = cases[i];
    return create("span", result && { title: result.name, className: result.problems.length ? "failed" : "passed" });
  });
  byId("cases").replaceChildren(...squares);
  const failures = cases.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`));
  Object.assign(byId("failures"), { hidden: !failures.length, textContent: failures.join("\n") });
}

async function runCases(status: Status): Promise<void> {
  byId("reports").replaceChildren();
  const { id, page } = await ask<{ id: string; page: string }>("demo/checks", "POST");
  const frame = status.section.appendChild(create("iframe", { src: page, hidden: true }));
  try {
    for (; ; await pause(300)) {
      const progress = await ask<Progress>(`demo/checks/${id}`);
      const { total, cases, error, reports } = progress;
      show(progress);
      if (error) throw new Error(error);
      status.busy(`Ran ${cases.length} of ${total} cases`, cases.length / total);
      if (!reports) continue;
      for (const [download, href] of Object.entries(reports)) {
        byId("reports").append(create("a", { className: "button", download, href }, `Download ${download}`));
      }
      return status.say(`${cases.filter(({ problems }) => !problems.length).length} of ${total} cases match float64.`);
    }
  } finally {
    frame.remove();
  }
}

export async function check(status: Status): Promise<void> {
  await fetchAsset("cases", status);
  status.ready();
  const button = byId<HTMLButtonElement>("run-cases");
  button.onclick = () => {
    button.disabled = true;
    status.attempt(() => runCases(status).finally(() => button.removeAttribute("disabled")));
  };
}
