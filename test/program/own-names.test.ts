/** What a user reads names the model's own inputs, operators and weights. */

import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { node, tensor, writeModel } from "../onnx/write.ts";
import { refusal } from "../scratch.ts";

const joined = writeModel({
  inputs: { left: ["float32", [null, null]], right: ["float32", [null]] },
  outputs: { y: ["float32"] },
  nodes: [node("Add", ["left", "right"], "y")],
});

test("an open axis is called after its input", async () => {
  const feeds = { left: tk.ones([2, 3]), right: tk.ones([4]) };
  const traced = tk.trace(({ left, right }) => ({ y: left.add(right) }), {
    left: { shape: [null, null] },
    right: { shape: ["a b"] },
  });
  for (const program of [await tk.load(joined), traced]) {
    const message = await refusal(() => program.run(feeds));
    expect(message).toMatch(/left\.shape\[1\] = 3/);
    expect(message).not.toMatch(/\b_\w/);
  }
  const mismatched = () => tk.trace(({ x }) => ({ y: x.add(tk.ones([4])) }), { x: { shape: [null, 3] } });
  expect(await refusal(mismatched)).toContain("[x.shape[0], 3]");
});

test("under jit, where it has no name, it is given by its size", async () => {
  const program = await tk.load(joined);
  const message = await refusal(() =>
    tk.jit((left, right) => program.call({ left, right }))(tk.ones([2, 3]), tk.ones([4])),
  );
  expect(message).toMatch(/\[2, 3\].*\[4\]$/);
});

test("a convolution keeps its name when a scale goes into its weights, and lends it to the kernels that pack for it", async () => {
  const program = await tk.load(
    writeModel({
      inputs: { x: ["float32", [1, 16, 20, 20]] },
      outputs: { y: ["float32"] },
      constants: { w: tensor("float32", [32, 16, 1, 1], (i) => i % 7), scale: tensor("float32", [], [3]) },
      nodes: [node("Conv", ["x", "w"], "c"), node("Mul", ["c", "scale"], "y")],
    }),
  );
  const { kernels } = program.explain();
  expect(kernels.filter(({ operators }) => operators.length === 0)).toEqual([]);
  expect(kernels.find(({ flops }) => flops > 0)).toMatchObject({ operators: ["Conv"], nodes: ["c"], weights: ["w"] });
});
