// What the driver calls. A frame holds one runtime with one model.
import { type Column, type Entry, mapValues } from "./entry.js";
import { openOurGenerator } from "./generation.js";
import type { Peer } from "./ort.js";
import { type LoadOptions, openOurs } from "./ours.js";
import { openPeer } from "./peer.js";
import { openPeerGenerator } from "./peer-generation.js";
import { usage } from "./spy.js";

export { copyFor } from "./copy.js";
export { profileTask, repeatTasks } from "./generation.js";
export { describe, profile, repeatCases, timeLength } from "./ours.js";

let timers: Entry["timers"];
let round = 0;

export async function open(request: { folder: string; generates: boolean; peer: Peer | null; options: LoadOptions }) {
  const { folder, generates, peer, options } = request;
  const [ours, theirs] = generates ? [openOurGenerator, openPeerGenerator] : [openOurs, openPeer];
  const { timers: opened, ...facts } = await (peer ? theirs(folder, peer) : ours(folder, options));
  timers = opened;
  return { columns: mapValues(timers, Object.keys), ...facts, ...usage };
}

/** Times `count` runs, or as many as start within `ms`, after one that pays for the change of device. */
export async function time({ task, column, count, ms }: { task: string; column: Column; count: number; ms: number }) {
  const timer = timers[task][column];
  if (!timer) throw new Error(`this frame has no column ${column}`);
  await timer(round++, true);
  const end = performance.now() + ms;
  const times = [];
  do times.push(await timer(round++));
  while (times.length < count && performance.now() < end);
  return times;
}
