import { expect, test } from "vitest";
import { interpret } from "../../../src/backends/reference/interpret.ts";
import { Builder } from "../../../src/graph/builder.ts";
import { elementsOf, fromElements } from "../../../src/graph/data.ts";
import type { Value } from "../../../src/graph/graph.ts";
import { LoopOutput } from "../../../src/graph/primitives.ts";
import * as sz from "../../../src/graph/size.ts";
import { verifyGraph } from "../../../src/graph/verify.ts";

/** Runs a function of one int32 vector, whose length is a symbol. */
function run(build: (g: Builder, x: Value) => readonly Value[], values: number[]) {
  const g = new Builder();
  const graph = g.finish(build(g, g.input({ dtype: "int32", shape: [sz.symbol("n")] })));
  verifyGraph(graph);
  const results = interpret(graph, [fromElements("int32", [values.length], values)], new Map([["n", values.length]]));
  return results.map((result) => [...elementsOf(result)]);
}

const int = (g: Builder, value: number) => g.full("int32", [], value);

test("a scan carries state and collects in either order", () => {
  const scan = (g: Builder, x: Value) => {
    const spec = { state: [int(g, 10)], scanned: [x], orders: [LoopOutput.Concatenate, LoopOutput.Reverse] };
    const { final, collected } = g.loop(spec, (trip, [sum], [element]) => ({
      state: [g.binary("add", sum, element)],
      emitted: [sum, trip],
    }));
    return [...final, ...collected];
  };
  expect(run(scan, [1, 2, 3])).toEqual([[16], [10, 11, 13], [2, 1, 0]]);
  expect(run(scan, [])).toEqual([[10], [], []]);
});

test("a condition ends a loop before its limit, and binds the trip count", () => {
  const doubling = (g: Builder, x: Value) => {
    const { final, tripCount } = g.loop({ limit: 5, state: [g.reduce("add", x, [0])] }, (_, [value]) => {
      const next = g.binary("add", value, value);
      return { proceed: g.compare("less", next, int(g, 100)), state: [next] };
    });
    return [...final, g.size(tripCount, "int32")];
  };
  expect(run(doubling, [30])).toEqual([[120], [2]]);
  expect(run(doubling, [1])).toEqual([[32], [5]]);
});

test("state may change its size on every trip of nested loops", () => {
  const growing = (g: Builder, x: Value) =>
    g.loop({ limit: 2, state: [x], resizing: [[0]] }, (outer, state) => ({
      state: g.loop({ limit: g.extent(g.binary("add", outer, int(g, 1))), state, resizing: [[0]] }, (_, [list]) => ({
        state: g.emit({ kind: "concat", axis: 0 }, [list, g.reshape(g.size(list.shape[0], "int32"), [1])]),
      })).final,
    })).final;
  expect(run(growing, [7, 7])).toEqual([[7, 7, 2, 3, 4]]);
});

test("a branch runs one region, and binds a size on which they differ", () => {
  const choose = (g: Builder, x: Value) => {
    const positive = g.compare("less", int(g, 0), g.reduce("add", x, [0]));
    const take = () => g.emit({ kind: "gather", axis: 0, operation: "take" }, [x, g.full("int32", [1], 2)]);
    const [y] = g.branch(positive, take, () => [x]);
    return [y, g.iota("int32", y.shape[0])];
  };
  expect(run(choose, [4, 5, 6])).toEqual([[6], [0]]);
  expect(run(choose, [-1, -2])).toEqual([
    [-1, -2],
    [0, 1],
  ]);
});

test("what could not be proved while building is checked during the run", () => {
  const pairs = (g: Builder, x: Value) => [g.reshape(x, [2])];
  expect(run(pairs, [1, 2])).toEqual([[1, 2]]);
  expect(() => run(pairs, [1, 2, 3])).toThrow("reshape(int32[n]): cannot become [2]");
});
