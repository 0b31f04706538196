/** Graphs that the compiler once got wrong. */

import { test } from "vitest";
import { atLeast } from "../../src/graph/condition.ts";
import { fromElements } from "../../src/graph/data.ts";
import * as sz from "../../src/graph/size.ts";
import { matmul, softmax } from "../../src/ops/index.ts";
import { within } from "./compare.ts";
import { digits, expectAgreement } from "./trial.ts";

test("a softmax of an integer product is no attention", () => {
  expectAgreement(
    "integer scores",
    (g, [q, k, v]) => [matmul(g, softmax(g, g.cast(matmul(g, q, k), "float32"), -1), v)],
    [[digits("int32", 20, 8), digits("int32", 8, 66), digits("float32", 66, 24)]],
    within(1e-5),
  );
});

test("products of int64 are summed down columns, though vectors cannot multiply them", () => {
  expectAgreement(
    "wide products",
    (g, [a, b]) => [g.reduce("add", g.binary("mul", a, g.conform(b, a.shape, String)), [0])],
    [[digits("int64", 40, 15), digits("int64", 40, 15)]],
    within(0),
  );
  expectAgreement(
    "repeated wide products",
    (g, [a, b]) => {
      const repeated = (x) => g.broadcast(g.conform(x, [1, 15], String), [a.shape[1], 15]);
      return [g.contract(repeated(a), [1, 0], repeated(b), [1, 0], 1)];
    },
    [[digits("int64", 1, 15), digits("int64", 1, 15)]],
    within(0),
  );
});

test("trip numbers and ranges can be operands of a contraction, and can be scanned", () => {
  expectAgreement(
    "counters",
    (g, [x]) => {
      const [range] = g.emit({ kind: "extent" }, [g.reduce("max", x, [0])]);
      const { node, collected } = g.loop({ state: [], scanned: [range] }, (trip, state, [element]) => ({
        state,
        emitted: [g.contract(trip, [], x, [0], 1), element],
      }));
      return [...collected, ...[range, node.outputs[0]].map((counter) => g.contract(counter, [0], x, [1], 2))];
    },
    [[digits("int32", 5)]],
    within(0),
  );
});

test.each(["float16", "bfloat16"] as const)("running and scattered sums of %s round once", (dtype) => {
  expectAgreement(
    "half sums",
    (g, [x]) => {
      const operands = [g.full(dtype, [2], 0), g.full("int32", x.shape, 1), x];
      return [
        ...g.emit({ kind: "cumulate", fn: "add", axis: 0 }, [x]),
        ...g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, operands),
      ];
    },
    [[digits(dtype, 5000)]],
    within(0),
  );
});

test("sizes may pass 32 bits on the way to a length, and as values", () => {
  expectAgreement(
    "wide sizes",
    (g, [x]) => {
      const [n] = x.shape;
      const range = g.iota("int32", g.extent(g.reduce("max", x, [0])));
      g.require(atLeast(2 ** 32, range.shape[0]), String);
      return [
        g.slice(x, [0], [sz.min(n, 2 ** 32 + 1)]),
        g.iota("int32", sz.floorDiv(sz.product([n, n, n]), 2 ** 33)),
        ...g.emit({ kind: "sizes", dtype: "int64", shape: [2], values: [sz.product([n, n, n]), 2 ** 40] }, []),
      ];
    },
    [[digits("int32", 5000)]],
    within(0),
  );
});

test("a gather may lie inside a reduction whose result is spread over a row", () => {
  expectAgreement(
    "gather in a reduction",
    (g, [x]) => {
      const [taken] = g.emit({ kind: "gather", axis: 1, operation: "take" }, [x, x]);
      return [g.broadcast(g.reshape(g.reduce("add", taken, [1]), [x.shape[0], 1]), x.shape)];
    },
    [[digits("int32", 3, 9)]],
    within(0),
  );
});

test("nothing is read for a reduction that turns out to be empty", () => {
  expectAgreement(
    "empty reduction",
    (g, [x]) => {
      const length = g.extent(g.reduce("min", x, [0]));
      const tail = g.slice(x, [sz.sub(x.shape[0], length)], [length]);
      const [taken] = g.emit({ kind: "gather", axis: 0, operation: "take" }, [x, tail]);
      // The first three elements are all copies of one, so the index of its load has no variable.
      const repeated = g.reshape(g.broadcast(g.reshape(taken, [length, 1]), [length, 4]), [sz.mul(length, 4)]);
      const spread = g.reshape(g.broadcast(g.reshape(tail, [length, 1]), [length, 4]), [sz.mul(length, 4)]);
      const first = (y: typeof x) => g.slice(y, [0], [sz.min(sz.mul(length, 4), 3)]);
      const [again] = g.emit({ kind: "gather", axis: 0, operation: "take" }, [x, first(spread)]);
      return [first(repeated), again].map((y) => g.reduce("add", y, [0]));
    },
    [[digits("int32", 16)], [fromElements("int32", [3], [2, 1, 2])]],
    within(0),
  );
});

test("rows can be scattered straight into what a loop of unknown length collects", () => {
  expectAgreement(
    "collected scatters",
    (g, [x, rows]) =>
      g.loop({ state: [] }, (trip, state) => {
        const operands = [x, g.broadcast(g.conform(rows, [x.shape[0], 1], String), x.shape), x];
        const proceed = g.compare("less", trip, g.reduce("max", rows, [0, 1]));
        return { proceed, state, emitted: g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, operands) };
      }).collected,
    [[digits("int32", 7, 3), digits("int32", 7, 1)]],
    within(0),
  );
});

test("a loop's next state survives a scatter into it whose result goes elsewhere", () => {
  expectAgreement(
    "scatter into the next state",
    (g, [x, given]) => {
      const at = g.conform(given, x.shape, String);
      const bump = (y: typeof x) => g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, [y, at, x])[0];
      const { final, collected } = g.loop({ limit: 3, state: [x] }, (_, [state]) => {
        const next = bump(state);
        return { state: [next], emitted: [g.reduce("add", bump(next), [0])] };
      });
      return [...final, ...collected];
    },
    [[digits("int32", 9), digits("int32", 9)]],
    within(0),
  );
});

test("an operand is not packed for a product of no points", () => {
  expectAgreement(
    "empty product",
    (g, [x]) => {
      const [n] = x.shape;
      const hollow = g.reshape(g.broadcast(g.constant(digits("float32", 0, 1, 0)), [0, n, 0]), [0, 1, n, 0]);
      return [g.contract(hollow, [0, 1, 2, 4], g.full("float32", [0, 0], 1), [4, 3], 4)];
    },
    [[digits("float32", 7)]],
    within(0),
  );
});

test("nothing is read from a row that data leaves out, though no index mentions it", () => {
  expectAgreement(
    "at most one row",
    (g, [x, count]) => {
      const one = sz.min(g.extent(count), 1);
      const [, height, width] = x.shape;
      // Stored, so that its buffer is as empty as it is.
      const [kept] = g.emit({ kind: "cumulate", fn: "add", axis: 1 }, [g.slice(x, [0, 0, 0], [one, height, width])]);
      const spread = g.broadcast(g.reshape(kept, [one, 1, height, width]), [one, 5, height, width]);
      const repeated = g.reshape(spread, [sz.mul(one, 5), height, width]);
      const swapped = g.transpose(repeated, [2, 0, 1]);
      const peaks = g.reshape(g.reduce("max", repeated, [1]), [sz.mul(one, 5), 1, width]);
      return [
        g.contract(x, [0, 2, 4], swapped, [4, 1, 3], 4),
        g.binary("sub", repeated, g.broadcast(peaks, repeated.shape)),
      ];
    },
    [0, 1].map((count) => [digits("float32", 2, 40, 24), fromElements("int32", [], [count])]),
    within(0),
  );
});

test("a scatter of empty rows has no bad index", () => {
  expectAgreement(
    "empty rows",
    (g, [at, count]) => {
      const shape = [at.shape[0], g.extent(count)];
      const indices = g.broadcast(g.reshape(at, [at.shape[0], 1]), shape);
      const base = g.full("float32", shape.with(0, 3), 0);
      return g.emit({ kind: "scatter", axis: 0, fn: "replace", operation: "put" }, [
        base,
        indices,
        g.full("float32", shape, 1),
      ]);
    },
    [[fromElements("int32", [2], [0, 9]), fromElements("int32", [], [0])]],
    within(0),
  );
});
