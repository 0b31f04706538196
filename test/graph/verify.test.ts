import { expect, test } from "vitest";
import { Builder } from "../../src/graph/builder.ts";
import { LoopOutput } from "../../src/graph/primitives.ts";
import { verifyGraph } from "../../src/graph/verify.ts";

/** Sound, and open to damage. */
function sample() {
  const g = new Builder();
  const count = g.input({ dtype: "int32", shape: [] });
  const ramp = g.iota("float32", g.extent(count));
  const { final } = g.loop({ limit: 2, state: [ramp] }, (_, [y]) => ({ state: [g.binary("add", y, ramp)] }));
  const graph = g.finish(final);
  const [extent, iota, , loop] = graph.nodes;
  if (loop.op.kind !== "loop") throw new Error("the last node is the loop");
  return { graph, extent, iota, loop, body: loop.op.body };
}

test("a graph from the builder is sound", () => {
  expect(() => verifyGraph(sample().graph)).not.toThrow();
});

const DAMAGE: [string, (parts: ReturnType<typeof sample>) => [object, object]][] = [
  [
    "iota uses the size _0, which is out of scope",
    ({ graph }) => [graph, { nodes: graph.nodes.with(0, graph.nodes[1]).with(1, graph.nodes[0]) }],
  ],
  ["loop uses a value that is out of scope", ({ graph }) => [graph, { nodes: graph.nodes.toSpliced(1, 1) }]],
  ["an output uses a value that is out of scope", ({ graph, body }) => [graph, { outputs: body.inputs }]],
  ["defines a value that is another's", ({ graph, iota }) => [graph, { nodes: [...graph.nodes, iota] }]],
  ["the captures are not", ({ body }) => [body, { captures: [] }]],
  ["the results of iota cannot be", ({ iota }) => [iota.op, { dtype: "int8" }]],
  ["extent does not bind", ({ extent }) => [extent, { binds: [] }]],
  ["a symbol is bound twice", ({ iota }) => [iota, { binds: ["_0"] }]],
  ["the results of loop cannot be", ({ loop }) => [loop.op, { limit: 3 }]],
  ["does not collect", ({ loop }) => [loop.op, { outputs: [LoopOutput.LastValue, LoopOutput.Reverse] }]],
  ["the outputs of a loop's body", ({ body }) => [body, { outputs: body.outputs.with(1, body.inputs[0]) }]],
];

test.each(DAMAGE)("finds that %s", (message, damage) => {
  const parts = sample();
  Object.assign(...damage(parts));
  expect(() => verifyGraph(parts.graph)).toThrow(message);
});
