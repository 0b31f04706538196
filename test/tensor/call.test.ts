import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { int64s, type ModelSpec, node, tensor, writeModel } from "../onnx/write.ts";
import { expectClose, ints, onDevices } from "./harness.ts";

/** A model from `x` to `y`, as a function. */
async function imported(spec: Omit<ModelSpec, "inputs" | "outputs">): Promise<(x: tk.Tensor) => tk.Tensor> {
  const program = await tk.load(writeModel({ inputs: { x: ["float32"] }, outputs: ["y"], ...spec }));
  return (x) => program.call({ x }).y;
}

const slope = (f: (x: tk.Tensor) => tk.Tensor) => tk.grad((x: tk.Tensor) => f(x).square().sum());

onDevices("program.call", () => {
  test("fuses an ONNX model into jit, grad and vmap", async () => {
    const model = await imported({
      constants: { w: tensor("float32", [3, 2], [1, -2, 3, 0.5, 0, 1]) },
      nodes: [node("MatMul", ["x", "w"], "t"), node("Softmax", ["t"], "y")],
    });
    const same = (x: tk.Tensor) =>
      x
        .matmul([
          [1, -2],
          [3, 0.5],
          [0, 1],
        ])
        .softmax();
    const xs = tk.arange(24).sin().reshape([2, 4, 3]);
    expectClose(tk.jit(tk.vmap(slope(model)))(xs), slope(same)(xs));
  });

  test("differentiates and maps an ONNX loop whose state grows", async () => {
    const body = {
      inputs: ["i", "going", "state"],
      outputs: ["going", "longer"],
      nodes: [node("Mul", ["state", "state"], "squares"), node("Concat", ["squares", "x"], "longer", { axis: 0n })],
    };
    const model = await imported({
      constants: { count: tensor("int64", [], [2n]) },
      nodes: [node("Loop", ["count", "", "x"], "y", { body })],
    });
    const same = (x: tk.Tensor) => tk.concat([x.pow(4), x.pow(2), x]);
    const xs = tk.tensor([
      [0.5, -1.25],
      [1, 0.75],
    ]);
    const x = xs.slice(0);
    expectClose(slope(model)(x), slope(same)(x));
    expectClose(tk.jvp(model, [x], [x])[1], tk.jvp(same, [x], [x])[1]);
    expectClose(tk.vmap(model)(xs), tk.vmap(same)(xs));
  });

  test("differentiates a multiplying scatter, at zero too", async () => {
    const model = await imported({
      constants: { base: tensor("float32", [2], [2, 3]), at: int64s(0, 0, 1, 1) },
      nodes: [node("ScatterElements", ["base", "at", "x"], "y", { reduction: "mul" })],
    });
    expect(
      tk
        .grad((x: tk.Tensor) => model(x).sum())(tk.tensor([5, 7, 0, 4]))
        .toArray(),
    ).toEqual([14, 10, 12, 0]);
  });

  test("lets a small input choose the rank of a result", async () => {
    const spec = { inputs: { x: ["float32"], axes: ["int64"] }, outputs: ["y"] } as const;
    const program = await tk.load(
      writeModel({ ...spec, nodes: [node("ReduceSum", ["x", "axes"], "y", { keepdims: 0n })] }),
    );
    const total = tk.jit((x: tk.Tensor, axes: tk.Tensor) => program.call({ x, axes }).y);
    const x = ints([
      [1, 2],
      [3, 4],
    ]).astype("float32");
    expect([0n, 1n].map((axis) => total(x, tk.tensor([axis])).toArray())).toEqual([
      [4, 6],
      [3, 7],
    ]);
  });

  test("the gradient of Det is the matrix of cofactors", async () => {
    const model = await imported({ nodes: [node("Det", ["x"], "y")] });
    const singular = tk.tensor([1, 2, 2, 4]).reshape([2, 2]);
    expectClose(tk.grad(model)(singular), tk.tensor([4, -2, -2, 1]).reshape([2, 2]), 1e-6);
  });
});
