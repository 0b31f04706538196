/** Which runs the ledger admits, and when it asks for spare memory back, on a clock that the test moves. */

import { getEventListeners } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { systemClock } from "../../src/runtime/clock.ts";
import { Ledger } from "../../src/runtime/ledger.ts";

const MB = 2 ** 20;

function device(capacity = Infinity) {
  const timers: (() => void)[] = [];
  const spare = { spareBytes: 0, trims: [] as number[], trim: (recent: number) => spare.trims.push(recent / MB) };
  const ledger = new Ledger(spare, capacity * MB, {
    ...systemClock,
    callLater: (_, callback) => timers.push(callback),
  });
  function start(megabytes: number, { signal = undefined, needsDevice = false } = {}) {
    const account = Object.assign(ledger.open(undefined), { needsDevice });
    account.expect({ bytes: megabytes * MB, ownBytes: megabytes * MB });
    const run = { account, state: undefined, ask };
    function ask() {
      const admission = account.admit(signal);
      run.state = admission ? "waits" : "runs";
      admission?.then(() => "runs", String).then((state) => Object.assign(run, { state }));
    }
    ask();
    return run;
  }
  const sweep = () => timers.splice(0).map((callback) => callback());
  return { ledger, spare, timers, start, sweep };
}

async function states(...runs) {
  await setImmediate();
  return runs.map(({ state }) => state).join(" ");
}

test("large runs go one at a time and in order, while small ones pass", async () => {
  const { start } = device();
  const [a, b, c, small] = [600, 600, 600, 30].map((size) => start(size));
  expect(await states(a, b, c, small)).toBe("runs waits waits runs");
  a.account.close();
  expect(await states(b, c, start(30))).toBe("runs waits runs");
});

test("a run that seems endless lets one equal start, and no more", async () => {
  const { start, sweep } = device();
  const [, b, c] = [600, 600, 600].map((size) => start(size));
  sweep();
  expect(await states(b, c)).toBe("waits waits");
  for (let i = 0; i < 20; i++) sweep();
  expect(await states(b, c)).toBe("runs waits");
});

test("runs that overtake cannot keep a large one waiting for ever", async () => {
  const { start } = device(1000);
  const [first, large, overtaker] = [100, 990, 50].map((size) => start(size));
  first.account.close();
  const late = start(50);
  expect(await states(large, overtaker, late)).toBe("waits runs waits");
  overtaker.account.close();
  expect(await states(large, late)).toBe("runs waits");
});

test("of runs that must grow, the oldest goes on and the rest wait for it", async () => {
  const { start } = device();
  const runs = [1, 1, 1].map((size) => start(size));
  expect(runs.map(({ account }) => account.mayAdd(600 * MB))).toEqual([true, false, false]);
  for (const { ask } of runs) ask();
  expect(await states(...runs)).toBe("runs waits waits");
  runs[0].account.close();
  expect(await states(...runs.slice(1))).toBe("runs waits");
});

test("a run that needs the device has it to itself", async () => {
  const { start } = device();
  const [first, alone] = [start(0), start(0, { needsDevice: true })];
  expect(await states(alone)).toBe("waits");
  first.account.close();
  expect(await states(alone, start(0))).toBe("runs waits");
});

test("waiting runs are aborted at once, through one listener", async () => {
  const [{ start }, controller] = [device(), new AbortController()];
  const [, ...waiting] = [600, 600, 600].map((size) => start(size, controller));
  expect(getEventListeners(controller.signal, "abort")).toHaveLength(1);
  controller.abort("aborted");
  expect(await states(...waiting)).toBe("aborted aborted");
  expect(getEventListeners(controller.signal, "abort")).toEqual([]);
});

test("a buffer doubles as far as the limit and the device allow, and no run may pass either", () => {
  const { ledger, start } = device(1);
  expect(() => start(2)).toThrow(expect.objectContaining({ code: "limit" }));
  const account = ledger.open(1000);
  account.expect({ bytes: 700, ownBytes: 700 });
  expect([account.roomFor(100, 101), account.roomFor(100, 350), account.roomFor(500, 501)]).toEqual([200, 350, 800]);
  expect(() => account.roomFor(100, 401)).toThrow("the run needs 1001 bytes of memory, and the limit is 1000");
});

test("sweeps tell the device what recent runs needed, and stop once little is spare", () => {
  const { spare, timers, start, sweep } = device();
  spare.spareBytes = 900 * MB;
  start(900).account.close();
  sweep();
  start(5).account.close();
  sweep();
  spare.spareBytes = MB;
  sweep();
  expect([spare.trims, timers]).toEqual([[900, 5, 0], []]);
});
