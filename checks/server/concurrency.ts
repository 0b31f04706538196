/** Runs that overlap, and what a caller may do while one is in flight. */

import assert from "node:assert/strict";
import { setImmediate as nextTurn } from "node:timers/promises";
import * as tk from "tensorkiln";
import { InferenceSession, Tensor } from "tensorkiln/ort";
import { ask, MARATHONS, NETWORK, question, requireAnswer, requireUsable, WIDTH } from "./programs.ts";

/** Too many for one thread to finish before `run` returns. */
const MANY_ROWS: Readonly<Record<string, number>> = { native: 12_000, wasm: 2500 };

const transfer = ({ buffer }: ArrayBufferView<ArrayBuffer>): void => {
  // The new owner writes over it.
  new Uint8Array(structuredClone(buffer, { transfer: [buffer] })).fill(0xff);
};

export function collectGarbage(): void {
  assert(globalThis.gc, "run Node with --expose-gc");
  globalThis.gc();
}

export async function mixedRuns(device: string, count: number): Promise<void> {
  using network = await tk.load(NETWORK, { device, threads: 2 });
  const sizes = [0, 1, 2, 17, 300, 5, 64, 1001, 129];
  await Promise.all(Array.from({ length: count }, (_, i) => ask(network, sizes[i % sizes.length] * (1 + (i % 2)), i)));
}

export async function concurrent(device: string): Promise<string> {
  await mixedRuns(device, 200);
  const marathon = MARATHONS["a loop of tiny trips"](device);
  const controller = new AbortController();
  const endless = marathon.program.run(marathon.endless, { signal: controller.signal });
  await mixedRuns(device, 40);
  controller.abort();
  await assert.rejects(endless, { name: "AbortError" });
  return "200 runs of mixed sizes at once are right, and so are 40 beside an endless one";
}

export async function aborted(device: string): Promise<string> {
  for (const name of ["a loop of tiny trips", "a loop of 1024³ products", "one kernel of 2¹⁸ sums of 2¹⁸"] as const) {
    const marathon = MARATHONS[name](device);
    await requireUsable(marathon);
    const running = marathon.program.run(marathon.endless, { signal: AbortSignal.timeout(30) });
    await assert.rejects(running, { name: "TimeoutError" });
    await requireUsable(marathon);
  }
  return "a signal stops tiny trips, heavy trips and one long kernel, and each program works afterward";
}

/** Does `disturb` just after a run has started and a second has queued, and collects garbage until both have ended. */
async function disturbed(
  rows: number,
  start: (seed: number) => Promise<unknown>,
  disturb: () => unknown,
): Promise<void> {
  let turns = 0;
  let isRunning = true;
  const results = Promise.all([start(1), start(2)]).finally(() => {
    isRunning = false;
  });
  disturb();
  while (isRunning && turns++ < 2) {
    collectGarbage();
    await nextTurn();
  }
  assert(turns > 1, "the runs ended too soon to be disturbed");
  for (const [i, y] of (await results).entries()) requireAnswer(y, rows, i + 1);
}

/** One of the two APIs. */
interface Client {
  run(x: Float32Array<ArrayBuffer>): Promise<unknown>;
  dispose(): unknown;
}

const CLIENTS: readonly ((model: Uint8Array, device: string) => Promise<Client>)[] = [
  async (model, device) => {
    const network = await tk.load(model, { device, threads: 1 });
    return {
      run: (x) => network.run({ x: tk.tensor(x, { shape: [x.length / WIDTH, WIDTH] }) }).then(({ y }) => y.data()),
      dispose: () => network.dispose(),
    };
  },
  async (model, device) => {
    const session = await InferenceSession.create(model, { executionProviders: [device], intraOpNumThreads: 1 });
    return {
      run: (x) => session.run({ x: new Tensor("float32", x, [x.length / WIDTH, WIDTH]) }).then(({ y }) => y.data),
      dispose: () => session.release(),
    };
  },
];

export async function abandoned(device: string): Promise<string> {
  for (const open of CLIENTS) {
    for (const [isWarm, disposes] of [
      [false, false],
      [false, true],
      [true, false],
      [true, true],
    ]) {
      const model = NETWORK.slice();
      let client: Client | undefined = await open(model, device);
      transfer(model);
      if (isWarm) await client.run(question(2, 0));
      const start = async (seed: number): Promise<unknown> => {
        const x = question(MANY_ROWS[device], seed);
        const running = client?.run(x);
        transfer(x);
        return running;
      };
      await disturbed(MANY_ROWS[device], start, () => {
        if (disposes) client?.dispose();
        client = undefined;
      });
    }
  }
  return "a run is right though its program is dropped or disposed of and its buffers are transferred, in both APIs";
}
