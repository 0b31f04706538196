/** Waiting that an `AbortSignal` can cut short. */

type Reject = (reason: unknown) => void;

/** A signal gets one listener for all who wait on it, since Node warns of a leak at more than ten. */
const waiters = new WeakMap<AbortSignal, Set<Reject>>();

function rejectWaiters(this: AbortSignal): void {
  for (const reject of waiters.get(this) ?? []) reject(this.reason);
}

/** Ends when the `wake` that `start` is given has been called, or at once with the signal's reason. */
export async function sleepUntil(start: (wake: () => void) => void, signal: AbortSignal | undefined): Promise<void> {
  if (!signal) return new Promise(start);
  signal.throwIfAborted();
  const all = waiters.get(signal) ?? new Set();
  waiters.set(signal, all);
  signal.addEventListener("abort", rejectWaiters);
  let own: Reject = () => {};
  try {
    await new Promise<void>((wake, reject) => {
      own = reject;
      all.add(own);
      start(wake);
    });
  } finally {
    all.delete(own);
    if (all.size === 0) signal.removeEventListener("abort", rejectWaiters);
  }
}
