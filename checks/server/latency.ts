/** `npm run bench:server`: how soon an abort takes effect, and how late timers are while a model runs. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as tk from "tensorkiln";
import { MODELS, sentences } from "../../bench/models.ts";
import { MARATHONS, type Marathon, requireUsable } from "./programs.ts";

const ABORTS = 10;
const TIMER_MILLISECONDS = 2;
const WATCHED_MILLISECONDS = 2000;

function summary(times: readonly number[]): string {
  const sorted = times.toSorted((a, b) => a - b);
  const [median, worst] = [sorted[sorted.length >> 1], sorted[sorted.length - 1]];
  return `median ${median.toFixed(1)} ms, worst ${worst.toFixed(1)} ms of ${times.length}`;
}

/** From when the signal's timer is due, so that a blocked event loop counts. */
async function abortDelays(marathon: Marathon): Promise<number[]> {
  const delays: number[] = [];
  await requireUsable(marathon);
  for (let i = 0; i < ABORTS; i++) {
    const controller = new AbortController();
    const running = marathon.program.run(marathon.endless, { signal: controller.signal });
    const wait = 20 + 13 * i;
    const due = performance.now() + wait;
    setTimeout(() => controller.abort(), wait);
    await assert.rejects(running, { name: "AbortError" });
    delays.push(performance.now() - due);
  }
  await requireUsable(marathon);
  marathon.program.dispose();
  return delays;
}

async function timerDelays(work: () => Promise<unknown>, milliseconds: number): Promise<number[]> {
  const delays: number[] = [];
  let isWorking = true;
  const watch = async (): Promise<void> => {
    while (isWorking) {
      const due = performance.now() + TIMER_MILLISECONDS;
      await sleep(TIMER_MILLISECONDS);
      delays.push(performance.now() - due);
    }
  };
  const [watching, end] = [watch(), performance.now() + milliseconds];
  do await work();
  while (performance.now() < end);
  isWorking = false;
  await watching;
  return delays;
}

const model = await MODELS.minilm();
const batch = Object.entries(sentences(16, 64));
const feeds = Object.fromEntries(batch.map(([name, { data, dims }]) => [name, tk.tensor(data, { shape: dims })]));

for (const device of ["native", "wasm"]) {
  using minilm = await tk.load(model, { device });
  const run = (): Promise<unknown> => minilm.run(feeds);
  for (const [name, work, milliseconds] of [
    ["its first run, which compiles", run, 0],
    ["one run after another", run, WATCHED_MILLISECONDS],
    ["eight runs at once", () => Promise.all(Array.from({ length: 8 }, run)), 0],
  ] as const) {
    console.log(`${device}: timers beside MiniLM 16×64, ${name}: ${summary(await timerDelays(work, milliseconds))}`);
  }
  for (const [name, make] of Object.entries(MARATHONS)) {
    console.log(`${device}: aborting ${name}: ${summary(await abortDelays(make(device)))}`);
  }
}
