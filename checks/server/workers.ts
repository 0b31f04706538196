/** The devices in `worker_threads`. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, Worker } from "node:worker_threads";
import * as tk from "tensorkiln";
import { mixedRuns } from "./concurrency.ts";
import { holdings } from "./holdings.ts";
import { ask, MARATHONS, NETWORK, requireUsable } from "./programs.ts";

/** It runs this same script, which does the case that it is given. */
const startWorker = (name: string, device: string): Worker =>
  new Worker(process.argv[1], { argv: [device, `workers.${name}`] });

export async function fourWorkers(device: string): Promise<string> {
  const exits = Array.from({ length: 4 }, () => once(startWorker("work", device), "exit"));
  await mixedRuns(device, 20);
  assert.deepEqual((await Promise.all(exits)).flat(), [0, 0, 0, 0]);
  return "four workers and the main thread are right at once";
}

export const work = (device: string): Promise<void> => mixedRuns(device, 20);

/** Says that it is busy, and then runs for ever, with weights in memory and every helper at work. */
async function stayBusy(device: string, how: "run" | "runSync"): Promise<void> {
  await ask(await tk.load(NETWORK, { device, threads: 3 }), 1000);
  const marathon = MARATHONS["one kernel of 2¹⁸ sums of 2¹⁸"](device);
  await requireUsable(marathon);
  if (parentPort) parentPort.postMessage("busy");
  else console.log("busy");
  await marathon.program[how](marathon.endless);
  assert.fail("the run ended");
}

export const busy = (device: string): Promise<void> => stayBusy(device, "run");
export const busySync = (device: string): Promise<void> => stayBusy(device, "runSync");

/** Calls `process.exit(3)` in mid-run, when it is sent anything. */
export function busyUntilTold(device: string): Promise<void> {
  (parentPort ?? process.stdin).once(parentPort ? "message" : "data", () => process.exit(3));
  return busy(device);
}

export async function terminated(device: string): Promise<string> {
  // This starts Node's own pool of threads.
  await work(device);
  // The compiler's thread stays for a second after its last work.
  for (let last = Infinity; holdings().threads < last; await sleep(1500)) last = holdings().threads;
  const before = holdings();
  for (const name of ["busy", "busySync", "busyUntilTold"]) {
    const worker = startWorker(name, device);
    await once(worker, "message");
    await sleep(30);
    const during = holdings();
    assert(during.threads >= before.threads + 3, "the worker has no helpers");
    assert(device !== "native" || (during.code > before.code && during.heap > before.heap), "its pages are not seen");
    const exit = once(worker, "exit");
    if (name === "busyUntilTold") worker.postMessage("exit");
    else worker.terminate();
    assert.deepEqual(await exit, [name === "busyUntilTold" ? 3 : 1]);
    // A thread is listed for a moment after it has been joined.
    for (let i = 0; i < 100 && holdings().threads > before.threads; i++) await sleep(10);
    const after = holdings();
    const left = Object.entries(after).filter(([key, held]) => held > before[key as keyof typeof before]);
    assert.deepEqual(left, [], `${name} left more than ${JSON.stringify(before)}`);
  }
  await work(device);
  return "a worker that is terminated or exits in mid-run leaves no thread and no pages";
}
