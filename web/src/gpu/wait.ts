// Browsers look for finished GPU work on a timer (Chrome every 2.5 ms, Firefox every 100 ms), and whenever commands
// arrive. So a read-back comes sooner if empty submits are sent while it is due.

/** How long the last wait took, so that the next can sleep through most of it. */
export interface Pace {
  ms: number;
}

const NUDGE_MS = 0.05;
/** Busy waiting lasts this long at most. After that, timers keep up the nudges. */
const MOST_BUSY_MS = 15;
/** A timer may fire this late. */
const TIMER_SLACK_MS = 5;

interface Waiting {
  count: number;
  /** The time between which and `busyUntil` a read-back is due. */
  busyFrom: number;
  busyUntil: number;
  looping: boolean;
  pace: Pace;
}

const waiting = new WeakMap<GPUDevice, Waiting>();

function nudgeWhileWaiting(device: GPUDevice, state: Waiting): void {
  const { port1, port2 } = new MessageChannel();
  let nudged = performance.now();
  const turn = () => {
    state.looping = state.count > 0;
    if (!state.looping) return port1.close();
    const now = performance.now();
    if (now - nudged >= NUDGE_MS) {
      device.queue.submit([]);
      nudged = now;
    }
    if (now >= state.busyFrom && now < state.busyUntil) port2.postMessage(null);
    else setTimeout(turn, 1);
  };
  port1.onmessage = turn;
  state.looping = true;
  port2.postMessage(null);
}

/** Awaits `mapped`, a `mapAsync` on `device`, without the browser's delay. */
export async function untilMapped<T>(device: GPUDevice, mapped: Promise<T>, ownPace?: Pace): Promise<T> {
  const state = waiting.get(device) ?? { count: 0, busyFrom: 0, busyUntil: 0, looping: false, pace: { ms: 0 } };
  waiting.set(device, state);
  const [pace, start] = [ownPace ?? state.pace, performance.now()];
  const busyFrom = start + Math.max(pace.ms - 2 * TIMER_SLACK_MS, 0);
  state.busyFrom = state.count++ ? Math.min(state.busyFrom, busyFrom) : busyFrom;
  state.busyUntil = busyFrom + MOST_BUSY_MS;
  if (!state.looping) nudgeWhileWaiting(device, state);
  try {
    return await mapped;
  } finally {
    state.count--;
    pace.ms = performance.now() - start;
  }
}
