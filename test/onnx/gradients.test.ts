import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { DEVICES } from "../devices.ts";
import { int64s, type NodeSpec, node, tensor, writeModel } from "./write.ts";

const constants = {
  // The first of two queries sees no key.
  bias: tensor("float32", [1, 1, 2, 2], [-Infinity, -Infinity, 0, 0]),
  last: tensor("int32", [1], [1]),
  total: tensor("int32", [], [2]),
  heads: int64s(1),
};
const oneHead = { num_heads: 1n };
const hide = { inputs: ["scores"], outputs: ["hidden"], nodes: [node("Add", ["scores", "bias"], "hidden")] };

describe.each(DEVICES)("on %s", (device) => {
  async function valueAndGradient(nodes: NodeSpec[], x: tk.Tensor) {
    using program = await tk.load(writeModel({ inputs: ["x"], outputs: ["y"], constants, nodes, opset: 23 }), {
      device,
    });
    const f = (x) => program.call({ x }).y;
    return [f(x), tk.grad((x) => f(x).sum())(x)].map((result) => result.flatten().toArray());
  }

  test("Relu passes no gradient at 0", async () => {
    const [, gradient] = await valueAndGradient([node("Relu", ["x"], "y")], tk.tensor([-1, 0, 1], { device }));
    expect(gradient).toEqual([0, 0, 1]);
  });

  test.each([
    node("Attention", ["x", "x", "x", "bias"], "y", { q_num_heads: 1n, kv_num_heads: 1n }),
    node("ai.onnx.preview.FlexAttention", ["h", "h", "h"], "y", { score_mod: hide }),
    node("com.microsoft.MultiHeadAttention", ["x", "x", "x", "", "", "bias"], "y", oneHead),
    node("com.microsoft.GroupQueryAttention", ["x", "x", "x", "", "", "last", "total", "", "", "", "bias"], "y", {
      ...oneHead,
      kv_num_heads: 1n,
    }),
  ])("a query that sees no key gives zeros and spoils no gradient in $operator", async (attention) => {
    const nodes = [node("Unsqueeze", ["x", "heads"], "h"), attention];
    const results = await valueAndGradient(nodes, tk.full([1, 2, 1], 3, { device }));
    expect(results).toEqual(
      [
        [0, 3],
        [0.5, 0.5],
      ].map((row) => row.map((value) => expect.closeTo(value, 4))),
    );
  });
});
