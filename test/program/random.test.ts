import { describe, expect, onTestFinished, test, vi } from "vitest";
import { openDevice } from "../../src/devices/devices.ts";
import * as tk from "../../src/index.ts";
import { DEVICES } from "../devices.ts";
import { int64s, node, tensor, writeModel } from "../onnx/write.ts";
import { refusal } from "../scratch.ts";

const constants = { yes: tensor("bool", [], [1]), no: tensor("bool", [], [0]), size: int64s(1, 64) };
const modelOf = (...nodes) => writeModel({ inputs: { x: ["float32", [1, 64]] }, outputs: ["y"], constants, nodes });
const noisy = (attributes = {}) =>
  modelOf(node("RandomNormalLike", ["x"], "noise", attributes), node("Mul", ["x", "noise"], "y"));

const distinct = (draws) => new Set(draws.map(String)).size;
const times = (count, draw) => Array.from({ length: count }, draw);

describe.each(DEVICES)("random draws on %s", (device) => {
  const x = tk.full([1, 64], 0.5, { device });
  const runsOf = async (model, options = {}) => {
    using program = await tk.load(model, { device, ...options });
    return times(4, () => program.runSync({ x }).y.toArray());
  };
  const compilations = () => {
    const { mock, mockRestore } = vi.spyOn(openDevice(device), "load");
    onTestFinished(mockRestore);
    return mock.calls;
  };

  test.each([
    node("RandomUniform", [], "y", { shape: [64n] }),
    node("Bernoulli", ["x"], "y"),
    node("Multinomial", ["x"], "y", { sample_size: 8n }),
    node("Dropout", ["x", "", "yes"], "y"),
  ])("$operator draws afresh in each run, with one compilation", async (drawing) => {
    x.toArray();
    const compiled = compilations();
    expect(distinct(await runsOf(modelOf(drawing)))).toBe(4);
    expect(compiled.length).toBe(1);
  });

  test("a size that is drawn compiles once", async () => {
    const model = modelOf(
      node("RandomUniform", [], "real", { shape: [1n], high: 60 }),
      node("Cast", ["real"], "length", { to: 7n }),
      node("ConstantOfShape", ["length"], "y"),
    );
    x.toArray();
    const compiled = compilations();
    expect(distinct(await runsOf(model, { seed: 1 }))).toBeGreaterThan(2);
    expect(compiled.length).toBe(1);
  });

  test("a seed, at load or on a node, repeats the sequence of runs", async () => {
    const options = [{}, {}, { seed: 1 }, { seed: 1n }, { seed: 2 }];
    const [free, other, one, again, two] = await Promise.all(options.map((each) => runsOf(noisy(), each)));
    const [own, ownAgain] = [await runsOf(noisy({ seed: 0 })), await runsOf(noisy({ seed: 0 }), { seed: 5 })];
    expect([again, ownAgain]).toEqual([one, own]);
    expect(distinct([free, other, one, two, own, await runsOf(noisy({ seed: 1 }))].flat())).toBe(24);
    expect(await refusal(() => tk.load(noisy(), { seed: 0.5 }))).toMatch(/^argument: the seed must be an integer/);
  });

  test("runs draw in the order of their calls, however they are made, and a saved model draws alike", async () => {
    using original = await tk.load(noisy(), { device });
    using program = await tk.load(original.encode(), { device, seed: 7 });
    program.explain();
    const overlapping = [program.run({ x: x.add(0) }), program.run({ x })];
    const results = await Promise.all([...overlapping, program.runSync({ x }), program.call({ x })]);
    expect(results.map(({ y }) => y.toArray())).toEqual(await runsOf(noisy(), { seed: 7 }));
  });

  test("a traced call needs a key, and its draws are a function of it", async () => {
    using program = await tk.load(noisy({ seed: 3 }), { device });
    const f = (x, key?) => program.call({ x }, { key }).y;
    const total = (x, key?) => f(x, key).sum();
    for (const keyless of [
      () => tk.jit(f)(x),
      () => tk.grad(total)(x),
      () => tk.trace(({ x }) => ({ y: f(x) }), { x: { shape: [1, 64] } }),
    ]) {
      expect(await refusal(keyless)).toMatch(/^argument: .*would repeat its random draws.*\{ key \}/);
    }
    expect(await refusal(() => f(x, 1))).toMatch(/^argument: call: the key must be/);

    const [jitted, keys] = [tk.jit(f), [0, 1].map((seed) => tk.random.key(seed, { device }))];
    const draws = keys.map((key) => f(x, key).toArray());
    expect(distinct(draws)).toBe(2);
    expect(keys.map((key) => jitted(x, key).toArray())).toEqual(draws);
    expect(tk.grad(total)(x, keys[0]).mul(x).toArray()).toEqual(draws[0]);
  });

  test("Dropout outside training needs no key", async () => {
    using program = await tk.load(modelOf(node("Dropout", ["x", "", "no"], "y")), { device });
    expect(
      tk
        .jit((x) => program.call({ x }).y)(x)
        .toArray(),
    ).toEqual(x.toArray());
  });

  test.each([
    ["float32", 1n, 2 ** 23],
    ["float16", 10n, 2 ** 10],
    ["bfloat16", 16n, 2 ** 7],
  ])("a uniform %s never equals high", async (_, dtype, low) => {
    const [draws] = await runsOf(modelOf(node("RandomUniform", [], "y", { shape: [400n], dtype, low, high: low + 4 })));
    expect([...new Set(draws as number[])].sort()).toEqual([0, 1, 2, 3].map((step) => low + step));
  });
});
