// What the driver calls. A frame holds one runtime with one model.
import { type Column, type Entry, mapValues } from "./entry.js";
import type { Peer } from "./ort.js";
import { type LoadOptions, openOurs } from "./ours.js";
import { openPeer } from "./peer.js";
import { usage } from "./spy.js";

export { timeCopies } from "./copy.js";
export { countDiffering, describe, profile, timeLength } from "./ours.js";

let timers: Entry["timers"];
let round = 0;

export async function open(request: { folder: string; peer: Peer | null; options: LoadOptions }) {
  const { folder, peer, options } = request;
  const { timers: opened, ...facts } = await (peer ? openPeer(folder, peer) : openOurs(folder, options));
  timers = opened;
  return { columns: mapValues(timers, Object.keys), ...facts, ...usage };
}

export async function time({ task, column, count }: { task: string; column: Column; count: number }) {
  const times = [];
  for (let i = 0; i < count; i++) times.push(await timers[task][column]?.(round++));
  return times;
}
