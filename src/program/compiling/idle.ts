/** Work that waits until no model has run for a while, so that it never competes with a run for the cores. */

const QUIET_MILLISECONDS = 100;

type Task = () => Promise<void>;

/** By owner, in order. */
const tasks = new Map<object, Task[]>();
const runs = { started: 0, ended: 0 };
let isWatching = false;

const noteEnd = (): void => void runs.ended++;

/** Keeps idle work from starting until the run has ended. */
export function whileBusy<Result>(run: Promise<Result>): Promise<Result> {
  runs.started++;
  run.then(noteEnd, noteEnd);
  return run;
}

/** Tasks run one at a time, and never keep the process alive. One that fails is forgotten. */
export function whenIdle(owner: object, ...more: Task[]): void {
  tasks.set(owner, [...(tasks.get(owner) ?? []), ...more]);
  if (!isWatching) watch();
}

export const cancelIdleWork = (owner: object): void => void tasks.delete(owner);

function watch(): void {
  isWatching = true;
  const { ended } = runs;
  const timer: { unref?(): void } | number = setTimeout(async () => {
    for (const [owner, own] of tasks) {
      while (runs.started === ended && own.length > 0 && tasks.get(owner) === own)
        await own
          .shift()?.()
          .catch(() => {});
      if (tasks.get(owner)?.length === 0) tasks.delete(owner);
    }
    isWatching = false;
    if (tasks.size > 0) watch();
  }, QUIET_MILLISECONDS);
  if (typeof timer === "object") timer.unref?.();
}
