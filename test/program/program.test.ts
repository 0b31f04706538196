import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { DEVICES } from "../devices.ts";
import { refusal } from "../scratch.ts";
import { affine, unsupported } from "./models.ts";

const feeds = (options = {}) => ({
  x: tk.tensor(
    [
      [1, 2],
      [3, -4],
    ],
    options,
  ),
  rows: tk.tensor([1n], options),
});
const arrays = (outputs) => Object.values(outputs).map((output) => output.toArray());
const RESULTS = [
  [
    [9, 12, -9],
    [-13, -14, 33],
  ],
  [[-13, -14, 33]],
];

describe.each(DEVICES)("on %s", (device) => {
  const accumulate = () =>
    tk.trace(
      ({ cache, step }) => ({ cache: cache.add(step.flip(0)) }),
      { cache: { shape: ["n"] }, step: { shape: ["n"] } },
      { device },
    );

  test("a model runs on inputs from any device, lazy or not", async () => {
    const program = await tk.load(affine(), { device, threads: 2 });
    const lazy = () => ({ ...feeds({ device: "reference" }), x: feeds().x.neg().neg() });
    for (const outputs of [
      program.runSync(feeds()),
      await program.run(feeds()),
      program.runSync(lazy()),
      await program.run(lazy()),
    ]) {
      expect(arrays(outputs)).toEqual(RESULTS);
      expect(outputs.y.device).toBe(device);
    }
  });

  test("call fuses with what is around it, and has a gradient", async () => {
    const program = await tk.load(affine(), { device });
    const { x, rows } = feeds({ device });
    const gradient = tk.jit(tk.grad((input) => program.call({ x: input.mul(2), rows }).chosen.sum()));
    expect(gradient(x).toArray()).toEqual([
      [0, 0],
      [12, 6],
    ]);
    const running = tk.jit((input) => program.runSync({ x: input, rows }));
    expect(await refusal(() => running(x))).toMatch(/^argument: runSync: .*traced by jit.*use call/);
    expect(await refusal(() => program.call({ x: rows, rows }))).toMatch(/^dtype: input "x"/);
  });

  test.each(["run", "runSync"])(
    "%s gives up a donated input, and harms nothing that still needs it",
    async (method) => {
      const program = accumulate();
      const [cache, step] = [tk.tensor([1, 2], { device }), tk.tensor([10, 20], { device })];
      const earlier = cache.mul(2);
      const first = await program[method]({ cache, step }, { donate: ["cache"] });
      expect(await refusal(() => cache.toArray())).toMatch(/^disposed: .*donated/);
      const second = await program[method]({ cache: first.cache, step: first.cache }, { donate: ["cache"] });
      const lazy = second.cache.add(1);
      const third = await program[method]({ cache: lazy, step }, { donate: ["cache"] });
      expect(await refusal(() => lazy.toArray())).toMatch(/^disposed: /);
      expect(arrays({ earlier, step, second: second.cache, third: third.cache })).toEqual([
        [2, 4],
        [10, 20],
        [33, 33],
        [54, 44],
      ]);
    },
  );

  test.each(["run", "runSync"])("%s keeps a donated input when it refuses the call", async (method) => {
    for (const cache of [tk.tensor([1, 2]), tk.tensor([0, 1]).add(1)]) {
      const attempt = () => accumulate()[method]({ cache, step: tk.tensor([1, 2, 3]) }, { donate: ["cache"] });
      expect(await refusal(attempt)).toMatch(/^shape: /);
      expect(cache.toArray()).toEqual([1, 2]);
    }
  });

  test("a run in flight outlives its program and its inputs", async () => {
    const program = await tk.load(affine(), { device });
    const inputs = [feeds(), { ...feeds(), x: feeds().x.add(0) }];
    const runs = inputs.map((input) => program.run(input));
    for (const owner of [program, inputs[0].x, inputs[1].x]) owner.dispose();
    expect((await Promise.all(runs)).map(arrays)).toEqual([RESULTS, RESULTS]);
  });

  test("an aborted run rejects with the reason, and the next one works", async () => {
    const program = await tk.load(affine(), { device });
    await expect(program.run(feeds(), { signal: AbortSignal.abort("enough") })).rejects.toBe("enough");
    expect(arrays(await program.run(feeds(), { signal: new AbortController().signal }))).toEqual(RESULTS);
  });
});

test("a program describes itself", async () => {
  const program = await tk.load(affine(), { device: "reference" });
  expect(program.inputs).toEqual([
    { name: "x", dtype: "float32", shape: ["n", 2] },
    { name: "rows", dtype: "int64", shape: [null] },
  ]);
  expect(program.outputs.map(({ name }) => name)).toEqual(["y", "chosen"]);
  expect(String(program)).toContain("chosen = Gather(y, rows)");
  expect(inspect(program)).toMatch(/^Program\(x: float32\[n, 2\], rows: int64\[\?\]\) -> .* on reference$/);
});

test("explain takes shapes or tensors, and fills in named sizes", async () => {
  const program = await tk.load(affine());
  const { kernels } = program.explain({ x: [8, 2], rows: tk.tensor([1n]) });
  expect(kernels.reduce((sum, { flops }) => sum + flops, 0)).toBe(2 * 8 * 2 * 3);
  expect(await refusal(() => program.explain({ x: [8, 2] }))).toMatch(/^argument: give the shape of input "rows"/);
  const sum = tk.trace(({ a, b }) => ({ c: a.add(b) }), { a: { shape: ["n"] }, b: { shape: ["n"] } });
  expect(sum.explain({ a: [5] }).kernels.map(({ shape }) => shape)).toEqual([[5]]);
});

test("a mistake names its cause, and the next run works", async () => {
  const program = await tk.load(affine());
  const { x, rows } = feeds();
  for (const [args, message] of [
    [[{ x }], /^argument: input "rows" is missing/],
    [[{ x, rows, mask: x }], /^argument: there is no input named "mask"; the inputs are "x", "rows"/],
    [[{ x, rows: x }], /^dtype: input "rows" .*expected int64\[\?\], got float32\[2, 2\]/],
    [[{ x: x.reshape([4]), rows }], /^shape: input "x" .*expected float32\[n, 2\], got float32\[4\]/],
    [[{ x: [[1, 2]], rows }], /^argument: .*"x" is no Tensor/],
    [[{ x, rows: tk.tensor([-3n]) }], /^index: .*-3/],
    [[{ x, rows }, { donate: ["z"] }], /^argument: there is no input named "z"/],
    [[], /^argument: the inputs must be an object/],
  ]) {
    expect(await refusal(() => program.runSync(...args))).toMatch(message);
    expect(await refusal(() => program.run(...args))).toMatch(message);
  }
  expect(arrays(program.runSync({ x, rows }))).toEqual(RESULTS);
});

test("load refuses what is unsupported all at once, and a device or thread count that cannot be", async () => {
  expect(await refusal(() => tk.load(unsupported()))).toMatch(/^unsupported: .*First.*Second/);
  expect(await refusal(() => tk.load(affine(), { device: "abacus" }))).toMatch(/^device: .*abacus/);
  expect(await refusal(() => tk.load(affine(), { threads: 0 }))).toMatch(/^argument: threads/);
});

test("using disposes of a program, and its results stay", async () => {
  const program = await tk.load(affine());
  let outputs: unknown;
  {
    using held = program;
    outputs = held.runSync(feeds());
  }
  for (const method of ["run", "runSync", "call", "explain", "encode"]) {
    expect(await refusal(() => program[method](feeds()))).toMatch(new RegExp(`^disposed: ${method}: `));
  }
  expect(arrays(outputs)).toEqual(RESULTS);
});
