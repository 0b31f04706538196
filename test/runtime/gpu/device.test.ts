/** What a run asks of a GPU, as one that only keeps a log sees it. */

import { expect, test } from "vitest";
import { TensorkilnError } from "../../../src/error.ts";
import type { TensorData } from "../../../src/graph/data.ts";
import { MINIMAL_FEATURES } from "../../../src/image/target.ts";
import * as ops from "../../../src/ops/index.ts";
import { gpuDevice } from "../../../src/runtime/gpu/device.ts";
import type { Command, Gpu, GpuBuffer, Readback } from "../../../src/runtime/gpu/gpu.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { type Expand, noise, sourceOf, weights } from "../../schedule/plans.ts";

const ONE_THREAD = { threads: 1 };

function logged(
  expand: Expand,
  inputs: TensorData[],
  { memory = Infinity, symbolic = [], memoryLimit = undefined, maxBufferBytes = 2 ** 20 } = {},
) {
  const log = { submitted: [] as Command[], recordings: 0, pipelines: 0, written: 0, reads: [] as number[] };
  const live = new Set<GpuBuffer>();
  const liveBytes = () => [...live].reduce((total, { bytes }) => total + bytes, 0);
  const readSync = (readbacks: readonly Readback[]) => {
    log.reads.push(...readbacks.map(({ bytes }) => bytes));
    return readbacks.map(({ bytes }) => new Uint8Array(bytes));
  };
  const gpu: Gpu = {
    name: "logged",
    description: "a log",
    features: MINIMAL_FEATURES,
    language: { name: "wgsl" },
    maxBufferBytes,
    allocate(bytes) {
      if (liveBytes() + bytes > memory) throw new TensorkilnError("limit", "out of memory");
      const buffer = { bytes, free: () => void live.delete(buffer) };
      live.add(buffer);
      return buffer;
    },
    compile: () => ({ free() {}, number: log.pipelines++ }),
    write(_, bytes) {
      log.written += bytes.length;
    },
    record(commands) {
      log.recordings++;
      return { submit: () => void log.submitted.push(...commands), free() {} };
    },
    read: async (readbacks) => readSync(readbacks),
    readSync,
    time: async () => [],
  };
  const compiled = new Compiled(sourceOf(expand, inputs, symbolic), gpuDevice(gpu), memoryLimit);
  /** Runs, frees the results, and gives what that run alone added to the log. */
  const run = (args = inputs) => {
    Object.assign(log, { submitted: [], recordings: 0, pipelines: 0, written: 0, reads: [] });
    for (const { remote } of compiled.runSync(args, ONE_THREAD)) remote.dispose();
    return log;
  };
  return { compiled, run, log, liveBytes };
}

const layers =
  (count: number): Expand =>
  (g, [x]) => [
    Array.from({ length: count }).reduce((y, _, i) => g.contract(y, [0, 2], weights(g, [64, 64], i), [2, 1], 2), x),
  ];

test("a warm run uploads only its input, records nothing, and leaves its result on the GPU", () => {
  const { run } = logged(layers(3), [noise([64, 64])]);
  expect(run().written).toBe(4 * 64 * 64 * 4);
  run();
  expect(run()).toMatchObject({ written: 64 * 64 * 4, recordings: 0, pipelines: 0, reads: [] });
});

test("a disposed program's large buffers go back to the driver while another is loaded", () => {
  const { compiled, run, liveBytes } = logged(layers(1), [noise([64, 64])]);
  run();
  const before = liveBytes();
  const inputs = [noise([512, 512])];
  const many: Expand = (g, [x]) =>
    Array.from({ length: 20 }, (_, i) => g.binary("add", x, g.full("float32", x.shape, i)));
  const other = new Compiled(sourceOf(many, inputs), compiled.device);
  for (const { remote } of other.runSync(inputs, ONE_THREAD)) remote.dispose();
  expect(liveBytes()).toBeGreaterThan(20 * 2 ** 20);
  other.dispose();
  expect(liveBytes()).toBeLessThanOrEqual(before);
});

test("a result goes into the next run with no transfer", () => {
  const inputs = [noise([64, 64])];
  const { compiled, run } = logged(layers(1), inputs);
  expect(run(compiled.runSync(inputs, ONE_THREAD))).toMatchObject({ written: 0, reads: [] });
});

test("a new size compiles no pipeline", () => {
  const { run } = logged(layers(2), [noise([20, 64])], { symbolic: [0] });
  expect(run().pipelines).toBeGreaterThan(0);
  expect(run([noise([77, 64])]).pipelines).toBe(0);
});

test("a barrier comes only between kernels that conflict", () => {
  const expand: Expand = (g, [x]) => {
    const [a, b] = [1, 2].map((seed) => g.contract(x, [0, 2], weights(g, [64, 64], seed), [2, 1], 2));
    return [g.contract(a, [0, 2], b, [2, 1], 2)];
  };
  const { run } = logged(expand, [noise([64, 64])]);
  run();
  expect(run().submitted.map(({ kind }) => kind)).toEqual(["dispatch", "dispatch", "barrier", "dispatch"]);
});

test("a counted loop reads nothing back between its trips", () => {
  const expand: Expand = (g, [x]) =>
    g.loop({ limit: 500, state: [x] }, (_, [state]) => ({ state: [g.unary("tanh", state)] })).final;
  const { submitted, reads } = logged(expand, [noise([1000])]).run();
  expect(submitted.filter(({ kind }) => kind === "dispatch").length).toBeGreaterThanOrEqual(500);
  expect(reads).toEqual([]);
});

test("the memory limit counts a routine's result once, however many trips make it", () => {
  const expand: Expand = (g, [x]) =>
    g.loop({ limit: 50, state: [x] }, (_, [state]) => {
      const [sorted] = g.emit({ kind: "routine", routine: { name: "argsort", descending: false } }, [state]);
      return { state: [g.unary("neg", g.cast(sorted, "float32"))] };
    }).final;
  const { reads } = logged(expand, [noise([1000])], { memoryLimit: 40_000 }).run();
  expect(reads.filter((bytes) => bytes === 4000)).toHaveLength(50);
});

test("intermediates share memory, and all of it is freed with the program", () => {
  const { compiled, run, liveBytes } = logged(layers(10), [noise([1024, 64])]);
  run();
  expect(liveBytes()).toBeLessThanOrEqual(10 * 64 * 64 * 4 + 3 * 1024 * 64 * 4);
  compiled.dispose();
  expect(liveBytes()).toBe(0);
});

test("idle buffers are freed before memory is said to have run out", () => {
  const expand: Expand = (g, [x]) => [g.unary("neg", x)];
  const { run } = logged(expand, [noise([1000])], { memory: 20_000, symbolic: [0] });
  run();
  expect(run([noise([2400])]).submitted).toHaveLength(1);
  expect(() => run([noise([3000])])).toThrow("out of memory");
  expect(run().submitted).toHaveLength(1);
});

test("a tensor beyond the range of a binding is a limit error, and nothing leaks", () => {
  const { compiled, run, liveBytes } = logged((g, [x]) => [g.broadcast(x, [300, 1000])], [noise([1, 1000])]);
  expect(run).toThrow(expect.objectContaining({ code: "limit", message: expect.stringContaining("1200000 bytes") }));
  compiled.dispose();
  expect(liveBytes()).toBe(0);
});

test("a run that is aborted while its weights load leaks nothing", async () => {
  const inputs = [noise([64, 64])];
  const { compiled, liveBytes } = logged(layers(5), inputs);
  const controller = new AbortController();
  const running = compiled.run(inputs, { threads: 1, signal: controller.signal });
  controller.abort(new Error("stop"));
  await expect(running).rejects.toThrow("stop");
  compiled.dispose();
  expect(liveBytes()).toBe(0);
});

test("large runs that overlap take no more buffers than one", async () => {
  // The square is in use while the run waits for the sort.
  const expand: Expand = (g, [x]) => {
    const square = g.contract(x, [0, 2], x, [1, 2], 2);
    const sorted = ops.sort(g, ops.max(g, square, [1]), 0, false);
    return [ops.max(g, ops.mul(g, square, sorted), [0, 1])];
  };
  const inputs = [noise([8192, 32])];
  const { compiled, run, liveBytes } = logged(expand, inputs, { maxBufferBytes: 2 ** 30 });
  run();
  const one = liveBytes();
  await Promise.all(Array.from({ length: 8 }, () => compiled.run(inputs, ONE_THREAD)));
  expect(one).toBeGreaterThan(2 ** 28);
  expect(liveBytes()).toBeLessThan(1.1 * one);
});
