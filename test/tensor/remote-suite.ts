/** What tensors must do on a GPU. It runs on mocks in `npm test`, and on real drivers in `npm run test:gpu`. */

import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import * as ort from "../../src/ort/index.ts";
import { node, tensor, writeModel } from "../onnx/write.ts";
import { refusal, scratch } from "../scratch.ts";
import { ints } from "./harness.ts";

/** Leaves a result on the GPU, where nothing has read it. */
export const computed = tk.jit((x: tk.Tensor) => x.add(0).mul(1));

const doubleUntil = (x: tk.Tensor, limit: number) =>
  tk.whileLoop(
    (y) => y.sum().less(limit),
    (y) => y.mul(2),
    x,
  );

/** For the default device. */
export function remoteSuite(device: string, blocks: boolean): void {
  test("a synchronous read works only where the device blocks", async () => {
    const x = tk.tensor([1, 2]).add(1);
    if (blocks) expect(x.toArray()).toEqual([2, 3]);
    else expect(String(x)).toBe(`Tensor float32[2] (on ${device}: await t.array() for its values)`);
    expect([x.device, await x.array(), await x.data()]).toEqual([device, [2, 3], Float32Array.of(2, 3)]);
    expect(String(x)).toBe("Tensor float32[2] [2, 3]");
    for (const read of blocks ? [] : [() => x.toArray(), () => x.dataSync(), () => +x.sum(), () => tk.encodeNpy(x)])
      expect(await refusal(read)).toMatch(/^device: \w+: .* cannot be read synchronously. Await t.array\(\)/);
  });

  test("tensors move both ways, and do not mix", async () => {
    const host = await computed(tk.arange(500)).to("reference");
    expect([host.device, host.sum().item()]).toEqual(["reference", 124750]);
    const back = await host.to(device);
    expect(await back.sum().array()).toBe(124750);
    expect(await refusal(() => host.add(back))).toMatch(/^device: add: one tensor is on reference/);
  });

  test("ranges, resizing and wide trip counts need no float64 of the device", async () => {
    const nodes = [node("Resize", ["x", "", "scales"], "y", { mode: "linear" })];
    const constants = { scales: tensor("float32", [1], [1.5]) };
    const model = writeModel({ inputs: { x: ["float32", ["n"]] }, outputs: ["y"], constants, nodes });
    const results = async (home: string) => {
      const [options, program] = [{ device: home }, await tk.load(model, { device: home })];
      const ramp = (x: tk.Tensor) => x.add(tk.linspace(0, 1, x.size(0), options));
      const count = tk.tensor(2n, options);
      const looped = tk.loop({ init: tk.arange(0, 1, 0.25, options), count, body: (x) => ({ state: ramp(x) }) }).state;
      const ramps = [3, 7].map((size) => tk.jit(ramp)(tk.zeros(size, options)));
      return tk.concat([(await program.run({ x: looped })).y, ...ramps]).array() as Promise<number[]>;
    };
    expect(await results(device)).toEqual((await results("reference")).map((value) => expect.closeTo(value, 5)));
  });

  test("a long chain that nobody reads, with loops in it", async () => {
    let x = tk.tensor([1, 2]);
    for (let step = 1; step <= 600; step++) x = step % 200 === 0 ? doubleUntil(x, 100_000).mul(1 / 1024) : x.add(1);
    let expected = [1, 2];
    for (let step = 1; step <= 600; step++) {
      while (step % 200 === 0 && expected[0] + expected[1] < 100_000) expected = expected.map((v) => v * 2);
      expected = expected.map((v) => Math.fround(step % 200 === 0 ? v / 1024 : v + 1));
    }
    expect(await x.array()).toEqual(expected);
  });

  test("training: jit, grad, a loop, donation and captured tensors, with one read at the end", async () => {
    const train = async (home: string) => {
      const inputs = tk.linspace(-1, 1, 8, { device: home }).reshape([4, 2]).tanh();
      const scale = doubleUntil(tk.tensor(1, { device: home }), 3);
      const loss = (w: tk.Tensor) =>
        tk
          .scan((h, x) => [h.mul(w).add(x).tanh(), h], w, inputs)[0]
          .mul(scale)
          .square()
          .sum();
      const step = tk.jit((w: tk.Tensor) => w.sub(tk.grad(loss)(w).mul(0.01)), { donate: [0] });
      let w = tk.tensor([0.5, -0.25], { device: home });
      for (let i = 0; i < 10; i++) w = step(w);
      step.dispose();
      return [...(await w.data())] as number[];
    };
    expect(await train(device)).toEqual((await train("reference")).map((value) => expect.closeTo(value, 4)));
  });

  test("sizes that depend on data flow through operations, and are known after a read", async () => {
    const x = tk.tensor([3, -1, 4, -1, 5]);
    const [positive, negative] = [x.maskedSelect(x.greater(0)), x.maskedSelect(x.less(0))];
    const joined = tk.concat([positive, negative]).mul(positive.size(0));
    const total = tk.jit((y: tk.Tensor) => y.sum())(joined);
    if (!blocks) expect(await refusal(() => joined.shape)).toMatch(/^device: a size that depends on data: .* Await/);
    expect([await total.array(), await joined.array(), joined.shape]).toEqual([30, [9, 12, 15, -3, -3], [5]]);
    const [a, b] = [x.maskedSelect(x.greater(0)), x.maskedSelect(x.less(0))];
    expect(await refusal(() => a.add(b).data())).toMatch(/^shape: /);
  });

  test("an index error comes at the read of what depends on it, and spares the operands", async () => {
    const pick = (x: tk.Tensor) => x.take(ints([7]));
    for (const run of [
      pick,
      tk.jit(pick),
      tk.grad((x: tk.Tensor) => pick(x).square().sum()),
      (x) => doubleUntil(pick(x), 9),
    ]) {
      const innocent = tk.tensor([1, 2]).add(1);
      const spoilt = computed(run(innocent).add(1));
      for (const _ of [1, 2]) expect(await refusal(() => spoilt.data())).toMatch(/^index: take: .*7.*2/);
      expect(await innocent.array()).toEqual([2, 3]);
    }
  });

  test("donation takes the argument, and leaves alone what else needs it", async () => {
    const bump = tk.jit((x: tk.Tensor) => x.scatterAdd(0, [0], 1), { donate: [0] });
    for (const make of [computed, (x: tk.Tensor) => x, (x: tk.Tensor) => doubleUntil(x, 0)]) {
      const x = make(tk.tensor(new Float32Array(300).fill(5)));
      const [lazy, waiting, reading] = [x.add(0), doubleUntil(x, 0), x.data()];
      const bumped = bump(bump(x));
      expect(await refusal(() => x.data())).toMatch(/^disposed: /);
      const firsts = await Promise.all([bumped.data(), lazy.data(), waiting.data(), reading]);
      expect(firsts.map(([first]) => first)).toEqual([7, 5, 5, 5]);
    }
  });

  test("disposing of a tensor does not affect those made from it", async () => {
    const x = computed(tk.ones(300));
    const [lazy, waiting, reading] = [x.mul(3), doubleUntil(x, 500), x.data()];
    x[Symbol.dispose]();
    expect(await refusal(() => x.add(1))).toMatch(/^disposed: /);
    expect([await lazy.sum().array(), await waiting.sum().array(), (await reading).length]).toEqual([900, 600, 300]);
    expect(await lazy.max().array()).toBe(3);
  });

  test("a program moves its own inputs, and keeps its results", async () => {
    const add = ({ a, b }) => ({ sum: a.add(b) });
    const specs = { a: { shape: ["n"] }, b: { shape: ["n"] } };
    const [here, there] = [tk.trace(add, specs), tk.trace(add, specs, { device: "reference" })];
    const host = tk.ones(400, { device: "reference" });
    const { sum } = await here.run({ a: host, b: doubleUntil(tk.ones(400), 500) });
    const again = (await here.run({ a: sum, b: sum }, { donate: ["a"] })).sum;
    const back = (await there.run({ a: again, b: tk.ones(400) }, { donate: ["a"] })).sum;
    expect([sum.device, back.device, back.sum().item()]).toEqual([device, "reference", 7 * 400]);
    expect(
      await here
        .runSync({ a: host, b: computed(tk.ones(400)) })
        .sum.max()
        .array(),
    ).toBe(2);
  });

  test("a small input that steers compilation is fetched first", async () => {
    const nodes = [node("ReduceSum", ["x", "axes"], "y", { keepdims: 0n })];
    const inputs = { x: ["float32", [2, 2]], axes: ["int64", [1]] } as const;
    const program = await tk.load(writeModel({ inputs, outputs: ["y"], nodes }));
    const x = tk.arange(4, { dtype: "float32" }).reshape([2, 2]);
    expect(await (await program.run({ x, axes: computed(tk.tensor([0n])) })).y.array()).toEqual([2, 4]);
    const sum = tk.jit((axes: tk.Tensor) => program.call({ x, axes }).y);
    const axes = computed(tk.tensor([1n]));
    // A synchronous call has nothing to wait with.
    if (!blocks) expect(await refusal(() => sum(axes))).toMatch(/^device: .*await/i);
    await axes.data();
    expect(await sum(axes).array()).toEqual([1, 5]);
  });

  test("files are written from it and read to it", async () => {
    const path = scratch();
    await tk.saveNpy(path("x.npy"), tk.arange(3));
    await tk.saveSafetensors(path("x.safetensors"), { x: await tk.loadNpy(path("x.npy"), { device }).then(computed) });
    const { x } = await tk.loadSafetensors(path("x.safetensors"));
    expect([x.device, await x.array()]).toEqual([device, [0, 1, 2]]);
  });

  test("tensorkiln/ort gives plain arrays", async () => {
    const program = tk.trace(({ x }) => ({ twice: x.mul(2), total: x.sum() }), { x: { shape: [null] } });
    const session = await ort.InferenceSession.create(program.encode(), { executionProviders: [device] });
    const x = new ort.Tensor(new Float32Array(400).fill(1));
    const [all, some] = [session.run({ x }), session.run({ x }, ["total"])];
    x.data.fill(9);
    expect([(await all).twice.data, [...(await some).total.data]]).toEqual([new Float32Array(400).fill(2), [400]]);
    await session.release();
  });
}
