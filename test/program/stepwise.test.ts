/** What a run that goes a step at a time must do as any other does. `test/onnx/fuzz` checks its results. */

import { afterEach, describe, expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import * as ort from "../../src/ort/index.ts";
import { DEVICES } from "../devices.ts";
import { floats, scalar } from "../onnx/cases.ts";
import { load, noise, valuesOf } from "../onnx/run.ts";
import { int64s, node, tensor, writeModel } from "../onnx/write.ts";

const positives = [node("Greater", ["x", "zero"], "hit"), node("Compress", ["x", "hit"], "kept")];
const zero = scalar("float32", 0);

/** The compiler takes the count of positives for the length of `x`, which is wrong where it is 1. */
const stretching = {
  inputs: { x: ["float32", ["n"]] },
  outputs: ["y"],
  constants: { zero },
  nodes: [...positives, node("Neg", ["x"], "opposite"), node("Mul", ["opposite", "kept"], "y")],
};

/** Appends items of two ranks in turn, for `trips` trips. */
const collecting = writeModel({
  inputs: { x: ["float32", [1, 1]], trips: ["int64", []] },
  outputs: { all: ["sequence of float32"] },
  nodes: [
    node("SequenceEmpty", [], "none"),
    node("Loop", ["trips", "", "none"], "all", {
      body: {
        inputs: ["i", "go", "list"],
        outputs: ["go", "longer"],
        nodes: [node("SequenceInsert", ["list", "x"], "long"), node("SequenceInsert", ["long", "flat"], "longer")],
      },
    }),
    node("Squeeze", ["x"], "flat"),
  ],
});

afterEach(() => vi.restoreAllMocks());

describe.each(DEVICES)("on %s", (device) => {
  const collect = (trips: number) => ({ x: tk.tensor([[7]]), trips: tk.tensor(trips, { dtype: "int64" }) });

  test("only the calls that need steps take them, and each kind compiles once", () => {
    const { runner, run } = load(stretching, device);
    expect(valuesOf(run({ x: floats(1, 2) })[0])).toEqual([-1, -4]);
    expect(runner.compilations).toBe(1);
    expect(valuesOf(run({ x: floats(-1, 2) })[0])).toEqual([2, -4]);
    const { compilations } = runner;
    expect(valuesOf(run({ x: floats(-1, -2, 3) })[0])).toEqual([3, 6, -9]);
    expect(() => run({ x: floats(-1, 2, 3) })).toThrow(
      expect.objectContaining({ code: "shape", message: expect.stringMatching(/^Mul node/) }),
    );
    expect(compilations).toBeGreaterThan(1);
    expect(runner.compiled.compilations).toBe(1);
  });

  test("a wrong guess does not see what the caller has since done to its input", async () => {
    const session = await ort.InferenceSession.create(writeModel(stretching), { executionProviders: [device] });
    for (let round = 0; round < 2; round++) {
      const x = new ort.Tensor("float32", [-1, 2]);
      const running = session.run({ x });
      x.data.fill(9);
      expect([...(await running).y.data]).toEqual([2, -4]);
    }
  });

  test("nor what a run has done to a donated one", async () => {
    using program = await tk.load(writeModel(stretching), { device });
    const x = () => tk.tensor([-1, 2], { device });
    expect([...(await (await program.run({ x: x() }, { donate: ["x"] })).y.data())]).toEqual([2, -4]);
    if (device !== "webgpu") expect([...program.runSync({ x: x() }, { donate: ["x"] }).y.dataSync()]).toEqual([2, -4]);
  });

  test("results own their bytes", async () => {
    const session = await ort.InferenceSession.create(collecting, { executionProviders: [device] });
    const x = new ort.Tensor("float32", [7], [1, 1]);
    const { all } = await session.run({ x, trips: new ort.Tensor("int64", [2n], []) });
    expect(all.map(({ dims }) => dims)).toEqual([[1, 1], [], [1, 1], []]);
    expect(new Set([x, ...all].map(({ data }) => data.buffer)).size).toBe(5);
  });

  test("an endless loop can be aborted, and stops at the memory limit", async () => {
    using program = await tk.load(collecting, { device, memoryLimit: 2 ** 20 });
    await expect(program.run(collect(2 ** 40))).rejects.toMatchObject({ code: "limit" });
    using unlimited = await tk.load(collecting, { device });
    await expect(unlimited.run(collect(2 ** 40), { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({
      name: "TimeoutError",
    });
  });

  test("a run in flight outlives its program", async () => {
    const program = await tk.load(collecting, { device });
    const running = program.run(collect(3));
    program.dispose();
    expect((await running).all).toHaveLength(6);
  });

  test("a 16-bit float is not rounded between steps", () => {
    const nodes = [
      node("Mul", ["x", "x"], "squares"),
      node("NonZero", ["x"], "places"),
      node("Squeeze", ["places"], "place"),
      node("Gather", ["squares", "place"], "square"),
      node("Sqrt", ["square"], "y"),
    ];
    const [y] = load({ inputs: { x: ["float16", [2]] }, outputs: { y: ["float16"] }, nodes }, device).run({
      x: tensor("float16", [2], [0, 300]),
    });
    expect([y.dtype, y.shape, valuesOf(y)]).toEqual(["float16", [], [300]]);
  });

  test("each step and each run draws its own numbers", async () => {
    const draw = (name: string) => [
      node("RandomUniform", [], name, { shape: [2n] }),
      node("SequenceConstruct", [name], `${name}s`),
    ];
    const file = writeModel({
      outputs: { as: ["sequence of float32"], bs: ["sequence of float32"] },
      nodes: [...draw("a"), ...draw("b")],
    });
    const draws = async (program) =>
      Promise.all(Object.values(await program.run({})).map(async ([each]) => String(await each.data())));
    using program = await tk.load(file, { device, seed: 1 });
    const [first, second] = [await draws(program), await draws(program)];
    expect(new Set([...first, ...second]).size).toBe(4);
    expect(await draws(await tk.load(file, { device, seed: 1 }))).toEqual(first);
  });

  test("a Scan of opset 8 stops at each sequence's length", () => {
    const body = { inputs: ["sum", "item"], outputs: ["next", "next"], nodes: [node("Add", ["sum", "item"], "next")] };
    const nodes = [node("Scan", ["lengths", "start", "x"], ["last", "sums"], { body, num_scan_inputs: 1n })];
    const model = {
      opset: 8,
      inputs: ["x"],
      outputs: ["last", "sums"],
      constants: { lengths: int64s(1, 3), start: floats(0, 10) },
      nodes,
    };
    expect(
      load(model, device)
        .run({ x: tensor("float32", [2, 3], [1, 2, 3, 4, 5, 6]) })
        .map(valuesOf),
    ).toEqual([
      [1, 25],
      [1, 0, 0, 14, 19, 25],
    ]);
  });

  test.each([
    ["a negative start of a slice", node("Slice", ["x", "given", "end"], "y"), (i: number) => int64s(-2 - i)],
    ["a reshape with -1", node("Reshape", ["x", "given"], "y"), (i: number) => int64s([2, 3, 4, 6][i], -1)],
    ["a scale of a resize", node("Resize", ["x", "", "given"], "y"), (i: number) => floats(0.3 + i / 10)],
  ])("%s from an input compiles once", (_, subject, given) => {
    const { runner, run } = load(
      { inputs: ["x", "given"], outputs: ["y"], constants: { end: int64s(99) }, nodes: [subject] },
      device,
    );
    const shapes = [0, 1, 2, 3].map((i) => String(run({ x: noise([24]), given: given(i) })[0].shape));
    expect([new Set(shapes).size, runner.compilations]).toEqual([4, 1]);
  });
});

test("a model that keeps compiling says so once, with the cause", () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const constants = { from: int64s(0), to: int64s(99), axis: int64s(0) };
  const { run } = load(
    {
      inputs: ["x", "step"],
      outputs: ["y"],
      constants,
      nodes: [node("Slice", ["x", "from", "to", "axis", "step"], "y")],
    },
    DEVICES[0],
  );
  for (let step = 1; step < 20; step++) run({ x: noise([40]), step: int64s(step) });
  expect(warn.mock.calls).toEqual([
    [expect.stringContaining('keeps compiling, because its code depends on the values of "step"')],
  ]);
});
