/** The sharing of a device, on a clock that moves only as runs take slices. */

import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { RunQueue } from "../../../src/runtime/pacing/run-queue.ts";

const SLICE = 10;

function device() {
  const state = { now: 0, started: 0, mostStarted: 0 };
  const queue = new RunQueue({ now: () => state.now });
  /** Gives the time at which it ended. */
  async function run(milliseconds: number, { signal = undefined } = {}) {
    const ticket = queue.join(signal);
    try {
      await queue.wait(ticket);
      state.mostStarted = Math.max(state.mostStarted, ++state.started);
      for (let left = milliseconds; ; left -= SLICE) {
        await undefined;
        state.now += Math.min(left, SLICE);
        if (left <= SLICE) break;
        await queue.pause(ticket);
      }
      state.started--;
      return state.now;
    } finally {
      queue.leave(ticket);
    }
  }
  return { state, queue, run };
}

test("short runs go one at a time, in order", async () => {
  const { state, run } = device();
  expect(await Promise.all([run(30), run(1), run(20)])).toEqual([30, 31, 51]);
  expect(state.mostStarted).toBe(1);
});

test("the queue has half of the time beside endless runs, however short its own are", async () => {
  const { queue, run } = device();
  const controller = new AbortController();
  const endless = Array.from({ length: 20 }, () => run(Infinity, controller).catch((reason) => reason));
  const ends = await Promise.all(Array.from({ length: 1000 }, () => run(1)));
  expect(ends[0]).toBeLessThan(20 * 2 * 70);
  expect(ends.at(-1) - ends[0]).toBeCloseTo(2000, -2);
  expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);
  controller.abort("enough");
  expect(await Promise.all(endless)).toEqual(Array(20).fill("enough"));
  expect([queue.count, getEventListeners(controller.signal, "abort")]).toEqual([0, []]);
});

test("a stream of short runs does not starve a long one", async () => {
  const { run } = device();
  const [long] = await Promise.all([run(1000), ...Array.from({ length: 500 }, () => run(SLICE))]);
  expect(long).toBeLessThan(2100);
});
