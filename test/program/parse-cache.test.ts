import { expect, test, vi } from "vitest";
import * as tk from "../../src/index.ts";
import { readOnnx } from "../../src/program/read-onnx.ts";
import { node, tensor, writeModel } from "../onnx/write.ts";
import { watchedCache } from "../variants/cache/watch.ts";

vi.mock("../../src/program/read-onnx.ts", { spy: true });

/** y = x·w + b or x·w − b. Every such file has the same size, which is all that names its entry. */
const linear = ({ operator = "Add", b = 1, last = 1 } = {}) =>
  writeModel({
    inputs: { x: ["float32", [1, 300]] },
    outputs: ["y"],
    constants: {
      w: tensor("float32", [300, 300], (i) => (i === 299 * 300 ? last : 1)),
      b: tensor("float32", [], [b]),
    },
    nodes: [node("MatMul", ["x", "w"], "p"), node(operator, ["p", "b"], "y")],
  });

async function load(options?) {
  readOnnx.mockClear();
  using program = await tk.load(linear(options));
  const { y } = await program.run({ x: tk.ones([1, 300]) });
  return { y: y.dataSync()[0], parses: readOnnx.mock.calls.length };
}

test("a file is parsed again only if something other than its weights has changed", async () => {
  watchedCache();
  expect(linear({ operator: "Sub", b: 5, last: 7 }).length).toBe(linear().length);
  expect(await load()).toEqual({ y: 301, parses: 1 });
  expect(await load()).toEqual({ y: 301, parses: 0 });
  expect(await load({ last: 11 })).toEqual({ y: 311, parses: 0 });
  expect(await load({ b: 5 })).toEqual({ y: 305, parses: 1 });
  expect(await load({ b: 5, operator: "Sub" })).toEqual({ y: 295, parses: 1 });
  expect(await load()).toMatchObject({ y: 301 });
});
