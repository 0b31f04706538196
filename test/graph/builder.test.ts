import { describe, expect, test } from "vitest";
import { Builder } from "../../src/graph/builder.ts";
import type { Value } from "../../src/graph/graph.ts";
import { printGraph } from "../../src/graph/print.ts";
import * as sz from "../../src/graph/size.ts";

const n = sz.symbol("n");

function start(): [Builder, Value] {
  const g = new Builder();
  return [g, g.input({ dtype: "float32", shape: [n, 4] })];
}

test("equal nodes are shared, and unused ones dropped", () => {
  const [g, x] = start();
  g.unary("log", x);
  const graph = g.finish([g.binary("add", g.unary("exp", x), g.unary("exp", x))]);
  expect(graph.nodes.map(({ op }) => op.kind)).toEqual(["unary", "binary"]);
});

test("zeros of opposite sign are not shared", () => {
  const [g, x] = start();
  const pad = (value: number) => g.emit({ kind: "pad", before: [1, 0], after: [0, 0], value }, [x])[0];
  expect(g.full("float32", [], 0)).not.toBe(g.full("float32", [], -0));
  expect(pad(0)).not.toBe(pad(-0));
  expect(pad(NaN)).toBe(pad(NaN));
});

test("a node that only binds a size stays while the size is used", () => {
  const [g] = start();
  const graph = g.finish([g.iota("float32", g.extent(g.input({ dtype: "int64", shape: [] })))]);
  expect(graph.nodes.map(({ op }) => op.kind)).toEqual(["extent", "iota"]);
});

test("regions capture outer values, and print indented with numbers in order", () => {
  const [g, x] = start();
  const flag = g.input({ dtype: "bool", shape: [] });
  const { final } = g.loop({ limit: 3, state: [x] }, (_, [y]) => ({
    state: g.branch(
      flag,
      () => [g.binary("mul", y, x)],
      () => [y],
    ),
  }));
  const graph = g.finish([g.slice(final[0], [1, 3], [1, 2], [1, -2])]);
  expect(printGraph(graph)).toBe(`graph (%0: float32[n, 4], %1: bool[]) {
  %2: bool[] = constant [1]
  %3: int32[3], %4: float32[n, 4] = loop(%2, %0) limit=3 outputs=[LastValue] (%5: int32[], %6: float32[n, 4]) {
    %7: float32[n, 4] = branch(%1) {
      %8: float32[n, 4] = mul(%6, %0)
      return %8
    } else {
      return %6
    }
    return %2, %7
  }
  check n - 2 >= 0 "slice(float32[n, 4]): positions 1 to 1 leave axis 0"
  %9: float32[1, 2] = slice(%4) starts=[1, 3] steps=[1, -2]
  return %9
}
`);
});

describe("refuses", () => {
  const cases: [string, string, RegExp, (g: Builder, x: Value) => unknown][] = [
    [
      "unlike shapes",
      "shape",
      /add\(float32\[n, 4\], float32\[4, n\]\)/,
      (g, x) => g.binary("add", x, g.transpose(x, [1, 0])),
    ],
    ["unlike dtypes", "dtype", /dtypes differ/, (g, x) => g.binary("add", x, g.cast(x, "int32"))],
    ["a function outside its domain", "dtype", /not defined for float32/, (g, x) => g.unary("not", x)],
    ["a slice off the end", "shape", /leave axis 1/, (g, x) => g.slice(x, [0, 3], [n, 2])],
    ["an axis that is not there", "shape", /no axis 2/, (g, x) => g.reduce("add", x, [2])],
    ["a sum over one operand's axis", "shape", /both operands/, (g, x) => g.contract(x, [0, 1], x, [0, 2], 1)],
    [
      "a condition that is no scalar",
      "shape",
      /bool scalar/,
      (g, x) =>
        g.branch(
          g.cast(x, "bool"),
          () => [],
          () => [],
        ),
    ],
    [
      "state that changes dtype",
      "dtype",
      /a loop's state must keep its dtypes and ranks: expected .*float32.*, but got .*int8/,
      (g, x) => g.loop({ limit: 1, state: [x] }, () => ({ state: [g.cast(x, "int8")] })),
    ],
    [
      "emitted values that change size",
      "shape",
      /changes size/,
      (g, x) => g.loop({ limit: 2, state: [x], resizing: [[0]] }, (_, state) => ({ state, emitted: state })),
    ],
    [
      "a value that leaves its region",
      "argument",
      /used outside/,
      (g, x) => {
        const trips: Value[] = [];
        g.loop({ limit: 1, state: [x] }, (trip, state) => {
          trips.push(trip);
          return { state };
        });
        g.unary("neg", trips[0]);
      },
    ],
  ];
  test.each(cases)("%s", (_, code, message, build) => {
    expect(() => build(...start())).toThrow(expect.objectContaining({ code, message: expect.stringMatching(message) }));
  });
});
