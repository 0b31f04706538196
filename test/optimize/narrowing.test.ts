import { describe, expect, test } from "vitest";
import { fromElements } from "../../src/graph/data.ts";
import { isKind } from "../../src/graph/graph.ts";
import * as sz from "../../src/graph/size.ts";
import { verifyGraph } from "../../src/graph/verify.ts";
import * as ops from "../../src/ops/index.ts";
import { optimize } from "../../src/optimize/optimize.ts";
import { compile, Stack, WIDTH } from "../onnx/layers/stacks.ts";
import { expectLikePeer, run } from "../onnx/run.ts";
import { int64s, tensor } from "../onnx/write.ts";
import { expectReferenceResults, graphOf, noise, sourceOf, weights } from "../schedule/plans.ts";

const productsOf = (graph) =>
  graph.nodes.filter((node) => isKind(node, "contract")).map(({ outputs }) => sz.formatShape(outputs[0].shape));

const perceptron = (g, x) =>
  ops.matmul(
    g,
    ops.gelu(g, ops.matmul(g, ops.layerNorm(g, x, -1, { epsilon: 1e-5 }), weights(g, [6, 10]))),
    weights(g, [10, 6], 3),
  );

const X = noise([2, 20, 6]);
const ROWS = fromElements("int64", [2], [-1, 7]);

describe.each([
  ["a slice", (g, [x]) => [ops.narrow(g, perceptron(g, x), 1, 3, 2)], ["[2, 2, 10]", "[2, 2, 6]"]],
  [
    "the last row",
    (g, [x]) => [ops.take(g, perceptron(g, x), 1, g.full("int64", [], -1))],
    ["[2, 1, 10]", "[2, 1, 6]"],
  ],
  [
    "rows that data chooses",
    (g, [x, rows]) => [ops.indexSelect(g, perceptron(g, x), 1, rows)],
    ["[2, 2, 10]", "[2, 2, 6]"],
  ],
  [
    "one query of attention",
    (g, [x]) => [ops.narrow(g, ops.attention(g, perceptron(g, x), x, x, { causal: true }), 1, 1, 1)],
    ["[2, 1, 10]", "[2, 1, 6]", "[2, 1, d1]", "[2, 1, 6]"],
  ],
  [
    "two slices that differ",
    (g, [x]) => [perceptron(g, x)].flatMap((y) => [0, 1].map((start) => ops.narrow(g, y, 1, start, 1))),
    ["[2, d1, 10]", "[2, d1, 6]"],
  ],
  [
    "a slice of a softmax along its own axis",
    (g, [x]) => [ops.narrow(g, ops.softmax(g, perceptron(g, x), 1), 1, 0, 1)],
    ["[2, d1, 10]", "[2, d1, 6]"],
  ],
])("%s", (_, expand, products) => {
  test("computes only what it needs", () => {
    const graph = optimize(graphOf(expand, [X, ROWS], [1]));
    verifyGraph(graph);
    expect(productsOf(graph)).toEqual(products);
  });
  test("is right", () => expectReferenceResults(sourceOf(expand, [X, ROWS], [1]), [X, ROWS], 1e-4));
});

function classifier(pool) {
  const stack = new Stack();
  const last = stack.repeat(stack.input(stack.weight(12, WIDTH)), 4, (x) =>
    stack.op("Add", [x, stack.dense(stack.op("Relu", [stack.dense(stack.norm(x), WIDTH, 16)]), 16, WIDTH)]),
  );
  return { model: stack.model(pool(stack, last)), feeds: stack.feeds };
}

test("a selection goes up through the calls of a shared layer, each with its own weights", async () => {
  const { model, feeds } = classifier((stack, x) => stack.op("Gather", [x, int64s(1)]));
  const shapes = productsOf(optimize(compile(model, feeds).graph));
  expect(shapes).toEqual(Array(4).fill(["[1, 16]", "[1, 8]"]).flat());
  await expectLikePeer(model, feeds);
});

test("an index out of range is still an error of its own node", () => {
  const { model, feeds } = classifier((stack, x) =>
    stack.op("Gather", [x, stack.op("Neg", [stack.input(tensor("int64", [], [-12]))])]),
  );
  const { inputs, ...free } = model;
  expect(() => run(free, feeds, "wasm")).toThrow(/Gather node "end\.Gather\d+": index 12/);
});
