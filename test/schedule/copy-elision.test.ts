/** Updates happen in place where the old value is dead, and only there. */

import { expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import type { Builder } from "../../src/graph/builder.ts";
import type { Value } from "../../src/graph/graph.ts";
import { allSteps } from "../../src/image/plan.ts";
import * as ops from "../../src/ops/index.ts";
import type { Step } from "../../src/schedule/plan.ts";
import { Random } from "../random.ts";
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
    new Set(launchesIn(block).filter(({ kernel: { kind, store } }) => kind === "map" && store.value.kind === "load"))
      .size;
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

test("so it does state whose size comes from data", () => {
  const expand: Expand = (g, [x]) => {
    const some = ops.narrow(g, x, 0, 0, g.extent(ops.clip(g, g.cast(ops.sum(g, x, 0), "int32"), 9, 20)));
    return repeat(g, [some], ([state], trip) => [bump(g, state, trip)]);
  };
  expect(copies(expand).inLoops).toBe(0);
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

/** A few random steps, each of which may share memory with its operands. Gives `count` of the values in scope. */
function shuffle(g: Builder, random: Random, given: readonly Value[], count: number, depth: number): Value[] {
  const scope = [...given];
  // Mostly the newest, since a value that is used once more and then dies is what gets updated in place.
  const any = (): Value => random.pick(random.chance(0.7) ? scope.slice(-3) : scope);
  const some = (length: number): Value[] => Array.from({ length }, any);
  const isSmall = (x: Value): Value => ops.less(g, ops.sum(g, x, [0]), random.pick([0, 17, 30]));
  const plain = [
    () => [bump(g, any(), g.full("int32", [], random.integer(0, 3)))],
    () => g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, [any(), g.iota("int32", 4), any()]),
    () => [ops.sub(g, any(), any())],
  ];
  const nested = [
    () => {
      const arm = (results: number) => () => shuffle(g, random, scope, results, depth - 1);
      const results = random.integer(1, 2);
      return g.branch(isSmall(any()), arm(results), arm(results));
    },
    () => {
      const spec = { limit: random.integer(2, 3), state: some(random.integer(1, 3)) };
      const { final, collected } = g.loop(
        { ...spec, condition: random.chance(0.2) ? isSmall(any()) : undefined },
        (_, state) => {
          const values = shuffle(g, random, [...scope, ...state], state.length + random.integer(0, 1), depth - 1);
          return { state: values.slice(0, state.length), emitted: values.slice(state.length) };
        },
      );
      return [...collected.map((x) => ops.sum(g, x, [0])), ...final];
    },
  ];
  for (let steps = random.integer(0, 3) + Math.max(depth - 1, 0); steps > 0; steps--)
    scope.push(...random.pick(depth > 0 && random.chance(0.5) ? nested : plain)());
  return some(count);
}

test("random programs of scatters, loops and branches are right", () => {
  // Whole numbers, so that sums are exact in any order.
  const inputs = [Float32Array.of(1, 2, 4, 8), Float32Array.of(3, 17, 5, 29)].map(
    ({ buffer }) => ({ dtype: "float32", shape: [4], bytes: new Uint8Array(buffer) }) as const,
  );
  for (let seed = 0; seed < Number(process.env.PROGRAMS ?? 100); seed++) {
    const expand: Expand = (g, given) => shuffle(g, new Random(seed), given, 1 + (seed % 3), 2);
    const run = () => expectReferenceResults(sourceOf(expand, inputs), inputs, 0, [[], [0], [0, 1]][(seed >> 2) % 3]);
    expect(run, `seed ${seed}`).not.toThrow();
  }
});
