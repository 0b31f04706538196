/** What the devices ask of Node: workers, turns of the event loop, and timers. */

import { setTimeout } from "node:timers";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { freeAddresses } from "./resources-node.ts";
import { reasonOf, warnOfSlowdown } from "./slowdown.ts";

export interface Helper {
  send(message: object): void;
}

/** A worker reserves addresses for its compiled JavaScript: by default far more than a helper needs. */
const HELPER_CODE_MEGABYTES = 16;
/** A worker that finds no addresses aborts the process. It takes up to this many, with its stack and its malloc arena. */
const HELPER_ADDRESSES = 256 * 2 ** 20;

/** Workers that have been started, and may not have taken their addresses yet. */
const starting = new Set<Worker>();

/** Why no helper can be had, where that is known without trying. */
export function helperRefusal(): string | undefined {
  // Only a process that was started with --permission has this.
  const { permission } = process as Partial<NodeJS.Process>;
  return permission?.has("worker") === false ? "Node was started without --allow-worker" : undefined;
}

/**
 * `source` is the body of a function that returns the handler of messages. The worker never keeps the process alive.
 * No run waits for a helper, so one that cannot start costs only speed.
 */
export function startHelper(source: string): Helper | undefined {
  const program = `require("node:worker_threads").parentPort.on("message", (() => {${source}})());`;
  try {
    if (freeAddresses() < (starting.size + 2) * HELPER_ADDRESSES) throw new Error("ulimit -v leaves too few addresses");
    // It needs none of the loaders that this process was started with.
    const resourceLimits = { codeRangeSizeMb: HELPER_CODE_MEGABYTES };
    const worker = new Worker(program, { eval: true, execArgv: [], resourceLimits });
    starting.add(worker);
    for (const event of ["online", "exit"]) worker.once(event, () => starting.delete(worker));
    worker.on("error", warnOfFailure).unref();
    return { send: (message) => worker.postMessage(message) };
  } catch (error) {
    warnOfFailure(error);
    return undefined;
  }
}

const warnOfFailure = (error: unknown): void =>
  warnOfSlowdown(`running on fewer threads, because a worker failed: ${reasonOf(error)}`);

/** Twice, since an immediate that is set while input is handled runs before any timer. */
export const nextTurn = (): Promise<void> => setImmediate().then(() => setImmediate());

/** The timer never keeps the process alive. */
export function callLater(milliseconds: number, callback: () => void): void {
  setTimeout(callback, milliseconds).unref();
}
