/** A loaded model's weights, checkpoints, numbers that keep changing, and saving as ONNX. */

import { existsSync } from "node:fs";
import { expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import { wholeGraph } from "../../src/program/model.ts";
import { saveOnnx } from "../../src/program/onnx-file-node.ts";
import { loadModel } from "../../src/program/read.ts";
import { FunctionMaker } from "../../src/variants/function-maker.ts";
import { refusal, scratch } from "../scratch.ts";

const ramp = tk.arange(600).reshape([2, 300]).div(100);

async function savedModel() {
  const path = scratch();
  await tk.trace(({ x }) => ({ y: x.matmul(ramp).sum(1) }), { x: { shape: ["n", 2] } }).save(path("model.onnx"));
  const program = await tk.load(path("model.onnx"));
  const name = Object.keys(program.weights).find((each) => String(program.weights[each].shape) === "2,300");
  return { path, program, name, x: tk.tensor([[1, 2]]) };
}

test("a model is differentiable in the weights that a call gives it", async () => {
  const { program, name, x } = await savedModel();
  const gradient = tk.grad((w) => program.call({ x }, { weights: { [name]: w } }).y.sum())(program.weights[name]);
  expect(gradient.mean(1).toArray()).toEqual([1, 2]);
});

test("other weights make another program, which saves them", async () => {
  const { path, program, name, x } = await savedModel();
  await program.withWeights({ [name]: tk.ones([2, 300]) }).save(path("ones.onnx"));
  expect((await tk.load(path("ones.onnx"))).runSync({ x }).y.toArray()).toEqual([900]);
  expect(program.runSync({ x }).y.item()).toBeCloseTo(3145.5, 1);
  expect(await refusal(() => program.withWeights({ [name]: tk.ones([300, 2]) }))).toContain(name);
  expect(await refusal(() => program.withWeights({ missing: x }))).toContain("missing");
});

test("weights that one file cannot hold go beside it", async () => {
  const { path, program, x } = await savedModel();
  await saveOnnx(path("split.onnx"), wholeGraph(await loadModel(path("model.onnx"))), 1000);
  expect(existsSync(path("split.onnx.data"))).toBe(true);
  expect((await tk.load(path("split.onnx"))).runSync({ x }).y.toArray()).toEqual(program.runSync({ x }).y.toArray());
});

test("loops, branches and open sizes survive in ONNX", async () => {
  const f = ({ xs }) => {
    const [last, all] = tk.scan(
      (h, x) => [
        tk.cond(
          x.sum().greater(0),
          () => h.add(x),
          () => h.mul(2),
        ),
        h,
      ],
      tk.ones([2]),
      xs,
    );
    return { last, all };
  };
  const path = scratch()("loop.onnx");
  await tk.trace(f, { xs: { shape: ["n", 2] } }).save(path);
  const { last, all } = (await tk.load(path)).runSync({
    xs: tk.tensor([
      [1, 2],
      [-1, -1],
      [3, 0],
    ]),
  });
  expect([last.toArray(), all.toArray()]).toEqual([
    [7, 6],
    [
      [1, 1],
      [2, 3],
      [4, 6],
    ],
  ]);
});

test("a checkpoint restores parameters and an optimiser's state, and refuses another tree", async () => {
  const path = scratch()("step.safetensors");
  const [optimizer, start] = [tk.adamW(), { layers: [{ w: tk.ones([2]) }] }];
  const trained = optimizer.update(start, start, optimizer.init(start));
  await tk.saveCheckpoint(path, trained);
  expect(JSON.stringify(await tk.loadCheckpoint(path, [start, optimizer.init(start)]))).toBe(JSON.stringify(trained));
  expect(await refusal(() => tk.loadCheckpoint(path, [start]))).toMatch(
    /^shape: loadCheckpoint: the tree has no place/,
  );
});

test("a learning rate that changes on every call stops compiling", () => {
  const made = vi.spyOn(FunctionMaker.prototype, "make");
  const step = tk.jit((w, rate) => w.sub(w.mul(rate / 2)));
  const results = Array.from({ length: 30 }, (_, i) => step(tk.tensor([64, 128]), (i + 1) / 32).dataSync()[0]);
  expect(results).toEqual(results.map((_, i) => 63 - i));
  expect(made.mock.calls.length).toBeLessThan(6);
  made.mockRestore();
});
