/** When work pauses, on a clock that moves only as the work does. */

import { expect, test } from "vitest";
import { Pace, Pacer } from "../../../src/runtime/pacing/pacer.ts";
import { Stepwise } from "../../../src/runtime/pacing/work.ts";

function paced(signal?: AbortSignal) {
  const log: string[] = [];
  let now = 0;
  const note = (event: string) => void log.push(`${event} at ${now}`);
  const pacer = new Pacer({ now: () => now, nextTurn: async () => note("turn"), callLater() {} });
  function* steps(milliseconds: number) {
    try {
      for (let i = 0; i < milliseconds; i++) yield now++;
    } finally {
      note("end");
    }
  }
  const begin = (hasPaused = false) =>
    new Pace(pacer, { signal, hasPaused, borrowed: { inputBytes: 0, keep: () => note("copy") } });
  return { log, pacer, begin, note, work: (milliseconds: number) => new Stepwise(steps(milliseconds)) };
}

test("short work ends inline, with no copy of its inputs", () => {
  const { log, begin, work } = paced();
  expect([begin().drive(work(5)), log]).toEqual([undefined, ["end at 5"]]);
});

test("longer work copies its inputs before it returns, and then gives the event loop regular turns", async () => {
  const { log, begin, work } = paced();
  const running = begin().drive(work(18));
  expect(log[0]).toBe("copy at 8");
  await running;
  expect(log.slice(1)).toEqual(["turn at 8", "turn at 12", "turn at 16", "end at 18"]);
});

test("a run that has waited already gets no inline time, and copies nothing", async () => {
  const { log, begin, work } = paced();
  await begin(true).drive(work(5));
  expect(log).toEqual(["turn at 0", "turn at 4", "end at 5"]);
});

test("a loop of short runs gives turns too", async () => {
  const { log, pacer, begin, work } = paced();
  for (let i = 0; i < 6; i++) await pacer.yieldIfDue(begin().drive(work(2)));
  expect(log.filter((event) => event.startsWith("turn"))).toEqual(["turn at 2", "turn at 6", "turn at 10"]);
});

test.each([
  ["new work, after its inline time", 0, false, "elsewhere at 8"],
  ["work that was long last time, at once", 100, false, "elsewhere at 0"],
  ["work that uses every core, late", 0, true, "elsewhere at 24"],
])("another thread takes %s", async (_, milliseconds, usesEveryCore, expected) => {
  const { log, begin, note, work } = paced();
  const advanceElsewhere = async () => note("elsewhere") ?? true;
  await begin().drive(Object.assign(work(100), { advanceElsewhere, usesEveryCore, history: { milliseconds } }));
  expect(log.at(-1)).toBe(expected);
});

test("aborted work goes no further, and is cleaned up", async () => {
  const controller = new AbortController();
  const { log, begin, work } = paced(controller.signal);
  const running = begin().drive(work(100));
  controller.abort("enough");
  await expect(running).rejects.toBe("enough");
  expect(log.at(-1)).toBe("end at 8");
});
