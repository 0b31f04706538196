/** Runs that take much memory: how they overlap, that each gets what a fresh process would give it, and what stays after. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import * as tk from "tensorkiln";
import { ask, NETWORK } from "./programs.ts";

const GIGABYTE = 1e9;
const MAX_PEAK_RATIO = 2.5;
/** What a large run may leave in memory, for its code and its helpers. */
const MAX_LEFT_BYTES = 0.1 * GIGABYTE;

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(0)} MB`;

interface Hog extends Disposable {
  /** Throws unless a run that stores this much is right. */
  run(gigabytes: number): Promise<void>;
}

/** Running totals down the columns of a square of ones, which are stored. `rowsOf` may make its size depend on data. */
function hog(device: string, rowsOf = (x: tk.Tensor): tk.Tensor => x): Hog {
  const program = tk.trace(
    ({ x }) => ({ y: rowsOf(x).outer(x).cumsum(0).max() }),
    { x: { shape: ["n"] } },
    { device, threads: 2 },
  );
  return {
    async run(gigabytes): Promise<void> {
      const side = Math.round(Math.sqrt((gigabytes * GIGABYTE) / 4));
      const x = new Float32Array(side).fill(1);
      const running = program.run({ x: tk.tensor(x) });
      x.fill(0);
      assert.equal((await running).y.item(), side);
    },
    [Symbol.dispose]: () => program.dispose(),
  };
}

const byMask = (x: tk.Tensor): tk.Tensor => x.maskedSelect(x.greater(0));

async function requireLowPeak(program: Hog): Promise<string> {
  const peakOf = async (count: number): Promise<number> => {
    await Promise.all(Array.from({ length: count }, () => program.run(0.6)));
    return 1024 * process.resourceUsage().maxRSS;
  };
  const [one, eight] = [await peakOf(1), await peakOf(8)];
  const figures = `one run peaks at ${megabytes(one)}, and eight at once at ${megabytes(eight)}`;
  assert(one > 0.6 * GIGABYTE && eight < MAX_PEAK_RATIO * one, figures);
  return figures;
}

export const overlapping = (device: string): Promise<string> => requireLowPeak(hog(device));

export const overlappingUnforeseen = async (device: string): Promise<string> =>
  `with sizes that depend on data, ${await requireLowPeak(hog(device, byMask))}`;

/** Each of these fits `wasm`'s 4 GB by itself. */
export async function neverRefused(device: string): Promise<string> {
  using program = hog(device);
  using unforeseen = hog(device, byMask);
  for (const gigabytes of [0.9, 1.4]) await program.run(gigabytes);
  // These weights are loaded while the run is in flight, so they lie above its memory.
  using network = await tk.load(NETWORK, { device });
  await Promise.all([program.run(2.1), ask(network, 100)]);
  await program.run(2.6);
  await Promise.all([unforeseen.run(2.2), unforeseen.run(2.2), ask(network, 100)]);
  return "runs that grow to 2.6 GB are right, and so are two of 2.2 GB at once";
}

export async function givenBack(device: string): Promise<string> {
  using network = await tk.load(NETWORK, { device, threads: 2 });
  await ask(network, 500);
  const before = process.memoryUsage.rss();
  const left = (): number => process.memoryUsage.rss() - before;

  /** Does `meanwhile` until the memory is back, and gives what is left. */
  const leftAfter = async (pauses: number, meanwhile?: () => unknown): Promise<string> => {
    for (let i = 0; i < pauses && left() > MAX_LEFT_BYTES; i++) await Promise.all([sleep(50), meanwhile?.()]);
    // Unmapping may still be under way on another thread.
    if (pauses > 0) await sleep(200);
    const bytes = left();
    assert(bytes < MAX_LEFT_BYTES, `${megabytes(bytes)} were left`);
    await ask(network, 500);
    return megabytes(bytes);
  };

  using kept = hog(device);
  {
    using disposed = hog(device);
    await disposed.run(0.9);
    assert(left() > 0.8 * GIGABYTE, "the run's memory is not seen");
  }
  // Too soon for the device to have found itself idle. `wasm` must wait for each of its threads to collect garbage.
  const afterDispose = await leftAfter(device === "native" ? 0 : 30);
  await kept.run(0.9);
  const whenIdle = await leftAfter(200);
  await kept.run(0.9);
  const whenBusy = await leftAfter(200, () => ask(network, 500));
  return `of 900 MB, ${afterDispose} stay after dispose, ${whenIdle} when idle, and ${whenBusy} among small runs`;
}
