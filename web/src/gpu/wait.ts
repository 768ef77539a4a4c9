// Browsers look for finished GPU work on a timer (Chrome every 2.5 ms, Firefox every 100 ms), and whenever commands
// arrive. So a read-back comes sooner if empty submits are sent while it is due.

/** How long the last wait took, so that the next can sleep through most of it. */
export interface Pace {
  ms: number;
}

/** Nudges follow each other without pause for this long at most. After that, timers keep them up. */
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

let channel: MessageChannel;
const spin = () =>
  new Promise((resolve) => {
    channel ??= new MessageChannel();
    channel.port1.onmessage = resolve;
    channel.port2.postMessage(0);
  });

/** Each nudge waits for the browser's answer to the last, since a backlog of them would delay the read-back itself. */
async function nudgeWhileWaiting(device: GPUDevice, state: Waiting): Promise<void> {
  state.looping = true;
  const mode = (globalThis as { WAIT?: { submit?: boolean; trip?: boolean; gap?: number; off?: boolean } }).WAIT ?? {
    submit: true,
    trip: true,
  };
  while (state.count > 0 && !mode.off) {
    const now = performance.now();
    if (now < state.busyFrom || now > state.busyUntil) await new Promise((resolve) => setTimeout(resolve, 1));
    if (mode.trip) device.pushErrorScope("internal");
    if (mode.submit) device.queue.submit([]);
    if (mode.trip) await device.popErrorScope().catch(() => {});
    while (state.count > 0 && performance.now() - now < (mode.gap ?? 0)) await spin();
  }
  state.looping = false;
}

/** Awaits `mapped`, a `mapAsync` on `device`, without the browser's delay. */
export async function untilMapped<T>(device: GPUDevice, mapped: Promise<T>, ownPace?: Pace): Promise<T> {
  const state = waiting.get(device) ?? { count: 0, busyFrom: 0, busyUntil: 0, looping: false, pace: { ms: 0 } };
  waiting.set(device, state);
  const [pace, start] = [ownPace ?? state.pace, performance.now()];
  const busyFrom = start + Math.max(pace.ms - 2 * TIMER_SLACK_MS, 0);
  state.busyFrom = state.count++ ? Math.min(state.busyFrom, busyFrom) : busyFrom;
  state.busyUntil = busyFrom + MOST_BUSY_MS;
  if (!state.looping) void nudgeWhileWaiting(device, state);
  try {
    return await mapped;
  } finally {
    state.count--;
    pace.ms = performance.now() - start;
  }
}
