import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import * as ort from "../../src/ort/index.ts";
import { MOCK_GPUS, plugInMockGpus } from "./mock-gpu.ts";
import { computed, remoteSuite } from "./remote-suite.ts";

describe.each(MOCK_GPUS)("tensors on a $name", (gpu) => {
  beforeAll(() => {
    plugInMockGpus();
    return tk.useDevice(gpu.name);
  });
  afterAll(() => {
    vi.restoreAllMocks();
    return tk.useDevice("cpu");
  });

  remoteSuite(gpu.name, gpu.blocks);

  /** What `act` adds to each count, and to the buffers that are alive. */
  async function during(act: () => unknown) {
    const snapshot = () => ({ ...gpu.counts, live: gpu.live.size });
    const before = snapshot();
    await act();
    return Object.fromEntries(Object.entries(snapshot()).map(([key, count]) => [key, count - before[key]]));
  }

  test("a tensor goes up once, and only what is read comes down", async () => {
    const [weights, bias] = [tk.tensor(new Float32Array(1000).fill(1)), computed(tk.ones(1000))];
    const step = tk.jit((x: tk.Tensor, w: tk.Tensor) => x.mul(w).add(bias), { donate: [0] });
    const traffic = await during(async () => {
      let x = weights.add(weights);
      for (let i = 0; i < 5; i++) x = step(x, weights);
      expect((await (await x.to(gpu.name)).data())[0]).toBe(7);
    });
    expect(traffic).toMatchObject({ uploaded: 4000, downloaded: 4000, runs: 6 });
  });

  test("a step with a loop compiles once and is donated in place, however many wait", async () => {
    const step = tk.jit((x: tk.Tensor) => tk.loop({ init: x, count: 2, body: (y) => ({ state: y.add(1) }) }).state, {
      donate: [0],
    });
    const counts = await during(async () => {
      let x = tk.tensor(0);
      for (let i = 0; i < 300; i++) x = step(x);
      using last = x;
      expect(await last.array()).toBe(600);
    });
    expect(counts).toMatchObject({ compiled: 1, runs: 300, live: 0 });
  });

  test("memory is freed when the last thing that needs it lets go", async () => {
    const ones = () => tk.tensor(new Float32Array(500).fill(1));
    const program = tk.trace(({ x }) => ({ y: x.neg(), z: x.abs() }), { x: { shape: [500] } });
    const session = await ort.InferenceSession.create(program.encode(), { executionProviders: [gpu.name] });
    const counts = await during(async () => {
      using x = ones();
      using y = computed(x);
      using unread = y.exp();
      using alsoUnread = unread.add(y);
      const loop = tk.loop({ init: y, count: 1, body: (state) => ({ state }) });
      using looped = loop.state;
      loop.trips.dispose();
      using readTwice = y.neg();
      await Promise.all([readTwice.data(), readTwice.data()]);
      for (const result of Object.values(await program.run({ x: y }, { donate: ["x"] }))) result.dispose();
      await session.run({ x: new ort.Tensor(new Float32Array(500)) }, ["y"]);
      expect([alsoUnread.shape, looped.shape]).toEqual([[500], [500]]);
    });
    expect(counts).toMatchObject({ live: 0 });
  });
});
