/** Updates happen in place where the old value is dead, and only there. */

import { expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import type { Builder } from "../../src/graph/builder.ts";
import type { Value } from "../../src/graph/graph.ts";
import * as ops from "../../src/ops/index.ts";
import { allSteps, type Step } from "../../src/schedule/plan.ts";
import { type Expand, expectReferenceResults, graphOf, launchesIn, noise, planOf, sourceOf } from "./plans.ts";

const INPUTS = [noise([40], 1), noise([40], 2)];

/** Adds 1 at one position. */
const bump = (g: Builder, x: Value, at: Value = g.full("int32", [], 3)): Value =>
  g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, [
    x,
    g.reshape(at, [1]),
    g.full("float32", [1], 1),
  ])[0];

const repeat = (g: Builder, state: readonly Value[], next: (state: readonly Value[], trip: Value) => Value[]) =>
  g.loop({ limit: 5, state }, (trip, current) => ({ state: next(current, trip) })).final;

/** Checks the results, and counts the copies that the plan makes: in all, and inside loops. */
function copies(expand: Expand, donated: number[] = []): { all: number; inLoops: number } {
  expectReferenceResults(sourceOf(expand, INPUTS, [0]), INPUTS, 0, donated);
  const { steps } = planOf(graphOf(expand, INPUTS, [0]), AVX2, donated);
  const count = (block: readonly Step[]) =>
    new Set(launchesIn(block).filter(({ kernel: { store } }) => store.value.kind === "load" && !store.position)).size;
  return { all: count(steps), inLoops: count(allSteps(steps).filter(({ kind }) => kind === "while")) };
}

test("a scatter updates an input in place only if it is donated", () => {
  const expand: Expand = (g, [x]) => [bump(g, bump(g, x))];
  expect(copies(expand).all).toBe(1);
  expect(copies(expand, [1]).all).toBe(1);
  expect(copies(expand, [0]).all).toBe(0);
});

test("a donated input that is read later, or is a result too, is copied", () => {
  expect(copies((g, [x]) => [ops.sub(g, bump(g, x), x)], [0]).all).toBe(1);
  expect(copies((g, [x]) => [x, bump(g, x), x], [0]).all).toBeGreaterThanOrEqual(2);
});

test("a scatter whose updates read its base does not overwrite them", () => {
  const reverse: Expand = (g, [x]) => {
    const at = ops.sub(g, -1, g.iota("int32", x.shape[0]));
    return g.emit({ kind: "scatter", axis: 0, fn: "replace", operation: "put" }, [x, at, x]);
  };
  expect(copies(reverse, [0]).all).toBe(1);
});

test("a scatter updates loop state in place, however deep the loop", () => {
  const once = (g: Builder, x: Value) => repeat(g, [x], ([state], trip) => [bump(g, state, trip)])[0];
  expect(copies((g, [x]) => [once(g, x)]).inLoops).toBe(0);
  expect(copies((g, [x]) => repeat(g, [x], ([state]) => [once(g, state)])).inLoops).toBe(0);
});

test("state that a trip leaves alone costs nothing", () => {
  expect(copies((g, inputs) => repeat(g, inputs, ([a, b]) => [ops.add(g, a, b), b])).inLoops).toBe(0);
});

test("what a loop captures is the same on every trip", () => {
  const expand: Expand = (g, [x, y]) => {
    const captured = g.unary("neg", y);
    return repeat(g, [x], ([state], trip) => [
      ops.add(g, ops.add(g, state, bump(g, captured, trip)), bump(g, y, trip)),
    ]);
  };
  expect(copies(expand, [1]).inLoops).toBe(2);
});

test.each<[string, (g: Builder, state: readonly Value[]) => Value[]]>([
  ["rotates", (_, [a, b, c]) => [b, c, a]],
  ["is exchanged and updated", (g, [a, b, c]) => [bump(g, b), a, c]],
  ["is updated while its old value moves on", (g, [a, b]) => [bump(g, a), a, b]],
  ["is duplicated", (g, [a, , c]) => [bump(g, c), bump(g, c), a]],
  [
    "is updated in one arm",
    (g, [a, b, c]) => [
      ...g.branch(
        ops.less(g, ops.max(g, a, [0]), 3),
        () => [bump(g, a), b],
        () => [b, a],
      ),
      c,
    ],
  ],
])("state that %s is right", (_, next) => {
  const expand: Expand = (g, [x, y]) => repeat(g, [x, y, x], (state) => next(g, state));
  expectReferenceResults(sourceOf(expand, INPUTS), INPUTS, 0, [0, 1]);
});
