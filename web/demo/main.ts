// The demo: one view for each section of the page, started when it is first shown.
import { describeAdapter } from "../src/gpu/adapter.js";
import { byId } from "./dom.js";
import { Status } from "./status.js";
import { chat } from "./views/chat.js";
import { check } from "./views/check.js";
import { classify } from "./views/classify.js";
import { inspect } from "./views/inspect.js";
import { play } from "./views/play.js";
import { python } from "./views/python.js";
import { search } from "./views/search.js";
import { speech } from "./views/speech.js";

const unstarted = new Map(Object.entries({ play, inspect, classify, search, chat, speech, python, check }));
const sections = [...document.querySelectorAll("section")];

function show(): void {
  const current = sections.find(({ id }) => `#/${id}` === location.hash) ?? sections[0];
  for (const section of sections) section.hidden = section !== current;
  for (const link of document.querySelectorAll<HTMLAnchorElement>("nav a")) {
    link.ariaCurrent = link.hash === `#/${current.id}` ? "page" : null;
  }
  const view = unstarted.get(current.id);
  if (!view) return;
  unstarted.delete(current.id);
  const status = new Status(current);
  void status.persist(() => view(status));
}

async function showAdapter(): Promise<void> {
  const adapter = await navigator.gpu?.requestAdapter({ powerPreference: "high-performance" });
  const info = adapter ? describeAdapter(adapter.info, adapter.features) : undefined;
  const name = info?.description || `${info?.vendor} ${info?.architecture}`.trim() || "unnamed adapter";
  byId("adapter").textContent = info ? `WebGPU: ${name}` : "No WebGPU";
  byId("software").hidden = !info?.software;
}

addEventListener("hashchange", show);
show();
void showAdapter();
