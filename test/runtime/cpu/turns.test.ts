/** The sharing of a device, on a clock that moves only as runs take slices. */

import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { Turns } from "../../../src/runtime/cpu/turns.ts";

const SLICE = 10;

function device() {
  const state = { now: 0, started: 0, mostStarted: 0 };
  const turns = new Turns(() => state.now);
  /** Gives the time at which it ended. */
  async function run(milliseconds: number, { bytes = 0, signal = undefined } = {}) {
    const ticket = turns.join(signal);
    try {
      await turns.wait(ticket);
      state.mostStarted = Math.max(state.mostStarted, ++state.started);
      for (let left = milliseconds; ; left -= SLICE) {
        await undefined;
        state.now += Math.min(left, SLICE);
        if (left <= SLICE) break;
        await turns.pause(ticket, bytes);
      }
      state.started--;
      return state.now;
    } finally {
      turns.leave(ticket);
    }
  }
  return { state, turns, run };
}

test("short runs go one at a time, in order", async () => {
  const { state, run } = device();
  expect(await Promise.all([run(30), run(1), run(20)])).toEqual([30, 31, 51]);
  expect(state.mostStarted).toBe(1);
});

test("the queue has half of the time beside endless runs, however short its own are", async () => {
  const { turns, run } = device();
  const controller = new AbortController();
  const endless = Array.from({ length: 20 }, () => run(Infinity, controller).catch((reason) => reason));
  const ends = await Promise.all(Array.from({ length: 1000 }, () => run(1)));
  expect(ends[0]).toBeLessThan(20 * 2 * 70);
  expect(ends.at(-1) - ends[0]).toBeCloseTo(2000, -2);
  expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);
  controller.abort("enough");
  expect(await Promise.all(endless)).toEqual(Array(20).fill("enough"));
  expect([turns.count, getEventListeners(controller.signal, "abort")]).toEqual([0, []]);
});

test("a stream of short runs does not starve a long one", async () => {
  const { run } = device();
  const [long] = await Promise.all([run(1000), ...Array.from({ length: 500 }, () => run(SLICE))]);
  expect(long).toBeLessThan(2100);
});

test("few of two hundred long and large runs hold memory at once", async () => {
  const { state, run } = device();
  await Promise.all(Array.from({ length: 200 }, () => run(1000, { bytes: 1e8 })));
  expect(state.mostStarted).toBeLessThanOrEqual(6);
  expect(state.now).toBe(200_000);
});
