/** What the CPU devices ask of Node: workers, the number of cores, and a turn of the event loop. */

import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";

export interface Helper {
  send(message: object): void;
}

export const sharesMemory: boolean = true;

/** `source` is the body of a function that returns the handler of messages. The worker never keeps the process alive. */
export function startHelper(source: string): Helper {
  const program = `require("node:worker_threads").parentPort.on("message", (() => {${source}})());`;
  // It needs none of the loaders that this process was started with.
  const worker = new Worker(program, { eval: true, execArgv: [] });
  worker.unref();
  return { send: (message) => worker.postMessage(message) };
}

export const nextTurn = (): Promise<void> => setImmediate();

export const coreCount = (): number => availableParallelism();
