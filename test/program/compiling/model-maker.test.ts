import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { openDevice } from "../../../src/devices/devices.ts";
import * as tk from "../../../src/index.ts";
import { loadModel } from "../../../src/program/read.ts";
import { Runner } from "../../../src/program/runner.ts";
import { cpuDevice } from "../../../src/runtime/cpu/device.ts";
import { Packer } from "../../../src/runtime/cpu/packing.ts";
import { int64s, node, tensor, writeModel } from "../../onnx/write.ts";
import { EVERY_HOST, HOSTED_DEVICES, openHost } from "../../runtime/targets.ts";
import { refusal } from "../../scratch.ts";
import { watchedCache } from "../../variants/cache/watch.ts";
import { bert } from "../models.ts";

/** y = (x·w)·(a + 1), where the compiler folds the sum and never reads `w`. */
const scaled = ({ a = 1, changed = 1 } = {}) =>
  writeModel({
    inputs: { x: ["float32", ["n", 100]] },
    outputs: ["y"],
    constants: {
      w: tensor("float32", [100, 100], (i) => (i === 9900 ? changed : 1)),
      a: tensor("float32", [], [a]),
      one: tensor("float32", [], [1]),
    },
    nodes: [node("MatMul", ["x", "w"], "p"), node("Add", ["a", "one"], "s"), node("Mul", ["p", "s"], "y")],
  });

const tokens = (batch, length, id = 3) => {
  const of = (value) => tk.tensor(new BigInt64Array(batch * length).fill(BigInt(value)), { shape: [batch, length] });
  return { input_ids: of(id), attention_mask: of(1), token_type_ids: of(0) };
};

describe.each(HOSTED_DEVICES)("%s", (device) => {
  /** Each call loads the model anew, as another process would. */
  async function once(model, feeds, how = "run") {
    using program = await tk.load(model, { device });
    return Object.values(await program[how](feeds))[0].dataSync();
  }
  const firstOf = async (options?) => (await once(scaled(options), { x: tk.tensor([Array(100).fill(1)]) }))[0];

  test("large weights are packed once, while the model is compiled", async () => {
    const width = 2100;
    const model = writeModel({
      inputs: { x: ["float32", ["n", width]] },
      outputs: ["y60"],
      constants: { w: tensor("float32", [width, width], (i) => i % 7) },
      nodes: [
        node("MatMul", ["x", "w"], "y0"),
        ...Array.from({ length: 60 }, (_, i) => node("Neg", [`y${i}`], `y${i + 1}`)),
      ],
    });
    const x = tk.ones([3, width]);
    const expected = await once(model, { x }, "runSync");
    const [loads, packs] = [vi.spyOn(openDevice(device), "load"), vi.spyOn(Packer.prototype, "derived")];
    expect(await once(model, { x })).toEqual(expected);
    expect(loads.mock.calls.map(([{ plan }]) => plan.steps.length > 0)).toEqual([false, true]);
    expect(packs).toHaveBeenCalledOnce();
    for (const spy of [loads, packs]) spy.mockRestore();
  });

  test.each(["run", "runSync"])("%s gives the same bits with no cache, a cold one and a warm one", async (how) => {
    const expected = await once(bert({ layers: 4 }), tokens(2, 9), how);
    const { counting } = watchedCache();
    const again = () => counting(() => once(bert({ layers: 4 }), tokens(2, 9), how));
    expect(await again()).toEqual({
      result: expected,
      here: Number(how === "runSync"),
      elsewhere: Number(how === "run"),
    });
    expect(await again()).toEqual({ result: expected, here: 0, elsewhere: 0 });
  });

  test("another weight shares the code, and another folded constant does not", async () => {
    const { counting, folder } = watchedCache();
    expect(await counting(firstOf)).toMatchObject({ result: 200, here: 1 });
    expect(folder.files().map(({ bytes }) => bytes < 4 * 100 * 100)).toEqual([true]);
    expect(await counting(() => firstOf({ changed: 11 }))).toMatchObject({ result: 220, here: 0 });
    expect(await counting(() => firstOf({ a: 2 }))).toMatchObject({ result: 300, here: 1 });
    expect(await counting(firstOf)).toMatchObject({ result: 200, here: 0 });
  });

  test("a damaged or truncated entry costs one compilation", async () => {
    const { counting, folder } = watchedCache();
    await firstOf();
    const [{ path, bytes }] = folder.files();
    const flip = () =>
      writeFileSync(
        path,
        readFileSync(path).map((byte, i) => byte ^ Number(i === bytes >> 1)),
      );
    for (const damage of [flip, () => truncateSync(path, bytes - 1), () => truncateSync(path, 0)]) {
      damage();
      expect(await counting(firstOf)).toMatchObject({ result: 200, here: 1 });
      expect(await counting(firstOf)).toMatchObject({ result: 200, here: 0 });
    }
  });

  test("int8 weights that could saturate never get the code of ones that cannot", async () => {
    watchedCache();
    const product = (weight) =>
      writeModel({
        inputs: { x: ["uint8", ["n", 128]] },
        outputs: ["y"],
        constants: { w: tensor("int8", [128, 64], () => weight) },
        nodes: [node("MatMulInteger", ["x", "w"], "y")],
      });
    const x = tk.tensor(new Uint8Array(4 * 128).fill(255), { shape: [4, 128] });
    for (const weight of [64, 127, -64, -128]) expect((await once(product(weight), { x }))[0]).toBe(128 * 255 * weight);
  });

  test.each([0, 100])("a large table that gives axes is read, and keys the cache, with %i more nodes", async (more) => {
    watchedCache();
    const summing = (axis) =>
      writeModel({
        inputs: { x0: ["float32", [2, 2]] },
        outputs: ["y"],
        constants: { table: tensor("int64", [5000], (i) => (i === 4321 ? axis : 9)), at: int64s(4321) },
        nodes: [
          ...Array.from({ length: more }, (_, i) => node("Abs", [`x${i}`], `x${i + 1}`)),
          node("Gather", ["table", "at"], "axes"),
          node("ReduceSum", [`x${more}`, "axes"], "y"),
        ],
      });
    const x0 = tk.tensor([1, 2, 3, 4], { shape: [2, 2] });
    for (const axis of [0, 1, 0]) expect([...(await once(summing(axis), { x0 }))]).toEqual(axis ? [3, 7] : [4, 6]);
  });

  test("runs that wait for the compiler share its work, keep their inputs, and outlive the program", async () => {
    const expected = await once(bert(), tokens(1, 5), "runSync");
    const { counting } = watchedCache();
    const program = await tk.load(bert(), { device });
    const { result, elsewhere } = await counting(() => {
      const runs = [5, 6, 7].map((length) => program.run(tokens(1, length)));
      program.dispose();
      return Promise.all(runs);
    });
    expect([Object.values(result[0])[0].dataSync(), elsewhere]).toEqual([expected, 1]);
  });

  test("an abort ends the wait for the compiler, and the program goes on", async () => {
    using program = await tk.load(bert(), { device });
    const controller = new AbortController();
    const aborted = program.run(tokens(1, 5), { signal: controller.signal });
    controller.abort(new Error("enough"));
    await expect(aborted).rejects.toThrow("enough");
    expect(Object.values(await program.run(tokens(1, 5)))[0].shape).toEqual([1, 5, 16]);
  });

  test("the other thread's refusal is this one's, and costs no donated tensor", async () => {
    using program = await tk.load(bert(), { device });
    const feeds = { ...tokens(2, 5), attention_mask: tokens(3, 4).attention_mask };
    const refused = await refusal(() => program.runSync(feeds));
    expect(refused).toMatch(/^shape: /);
    expect(await refusal(() => program.run(feeds, { donate: ["input_ids"] }))).toBe(refused);
    expect(feeds.input_ids.dataSync()).toHaveLength(10);
  });

  test("where no thread can start, the model compiles here", async () => {
    const { counting, elsewhere } = watchedCache();
    elsewhere.mockResolvedValue(undefined);
    const { result, here } = await counting(() => once(bert(), tokens(1, 5)));
    expect([result.length, here]).toEqual([5 * 16, 1]);
  });

  test("once a model has been idle, no axis that becomes 0 or 1, or stops being so, waits for the compiler", async () => {
    const { counting, elsewhere } = watchedCache();
    vi.stubEnv("TENSORKILN_CACHE", "off");
    using program = await tk.load(bert(), { device });
    await program.run(tokens(1, 5));
    await vi.waitFor(
      () => expect(elsewhere.mock.settledResults.map(({ type }) => type)).toEqual(Array(5).fill("fulfilled")),
      30_000,
    );
    for (const [batch, length] of [
      [3, 7],
      [1, 1],
      [0, 4],
      [1, 0],
    ]) {
      const { result, ...compiled } = await counting(() => program.run(tokens(batch, length)));
      expect([Object.values(result)[0].shape, compiled]).toEqual([[batch, length, 16], { here: 0, elsewhere: 0 }]);
    }
  });
});

test("each target has its own entry", async () => {
  const { counting } = watchedCache();
  for (const here of [1, 0]) {
    for (const name of EVERY_HOST) {
      const runner = new Runner(await loadModel(scaled()), cpuDevice(openHost(name)), 1);
      const run = () => runner.runSync([tensor("float32", [1, 100], () => 1)])[0];
      expect(await counting(run)).toMatchObject({ result: tensor("float32", [1, 100], () => 200), here });
      runner.dispose();
    }
  }
});
