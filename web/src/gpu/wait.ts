// Browsers look for finished GPU work on a timer (Chrome every 2.5 ms, Firefox every 100 ms), and whenever commands
// arrive. So a read-back comes sooner if empty submits are sent meanwhile. Each costs the browser's GPU process about
// 0.1 ms, and a backlog of them would delay the read-back itself, so only a few may be unanswered.

/** The least that recent waits have taken. */
export interface Pace {
  ms: number;
}

const GAP_MS = 0.15;
const MOST_UNANSWERED = 2;
/** Nudges start this long before a read-back is due: threads that have gone to sleep take 0.6 ms to deliver one. */
const LEAD_MS = 3;
/** A timer may fire this late. Shorter pauses, up to `MOST_BUSY_MS` past the due time, are spent in busy tasks. */
const TIMER_SLACK_MS = 5;
const MOST_BUSY_MS = 12;

/** Chrome sends a submit at once, but other commands in a microtask. What follows this one no longer holds them up. */
export const afterFlush = (): Promise<void> => Promise.resolve();

interface Waits {
  /** When each pending read-back is due. */
  due: Set<{ at: number }>;
  nudging: boolean;
  pace: Pace;
}

const waitsOn = new WeakMap<GPUDevice, Waits>();

async function nudge(device: GPUDevice, waits: Waits): Promise<void> {
  waits.nudging = true;
  const { port1, port2 } = new MessageChannel();
  const nextTask = () =>
    new Promise((resolve) => {
      port1.onmessage = resolve;
      port2.postMessage(null);
    });
  let unanswered = 0;
  const answered = () => unanswered--;
  for (let nudged = performance.now(); waits.due.size > 0; ) {
    const now = performance.now();
    const late = now - [...waits.due][0].at;
    if (late >= 0 && now - nudged >= GAP_MS && unanswered < MOST_UNANSWERED) {
      nudged = now;
      unanswered++;
      device.pushErrorScope("internal");
      device.queue.submit([]);
      device.popErrorScope().then(answered, answered);
    }
    const isFar = late < -TIMER_SLACK_MS || late > MOST_BUSY_MS;
    await (isFar ? new Promise((resolve) => setTimeout(resolve, 1)) : nextTask());
  }
  port1.close();
  waits.nudging = false;
}

/** Awaits `mapped`, a `mapAsync` on `device`, without the browser's delay. */
export async function untilMapped<T>(device: GPUDevice, mapped: Promise<T>, ownPace?: Pace): Promise<T> {
  const waits = waitsOn.get(device) ?? { due: new Set(), nudging: false, pace: { ms: 0 } };
  waitsOn.set(device, waits);
  const [pace, start] = [ownPace ?? waits.pace, performance.now()];
  const due = { at: start + Math.max(0.9 * pace.ms - LEAD_MS, 0) };
  waits.due.add(due);
  if (!waits.nudging) void nudge(device, waits);
  try {
    return await mapped;
  } finally {
    waits.due.delete(due);
    pace.ms = Math.min(performance.now() - start, pace.ms * 1.05 || Infinity);
  }
}
