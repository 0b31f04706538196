import { describe, expect, test } from "vitest";
import { lowerPlan } from "../../../src/lower/cpu/plan.ts";
import * as ops from "../../../src/ops/index.ts";
import { printFunction } from "../../../src/ssa/print.ts";
import { atOnce } from "../../../src/stages.ts";
import {
  type Expand,
  expectReferenceResults,
  graphOf,
  noise,
  planOf,
  sourceOf,
  TARGETS,
  weights,
} from "../../schedule/plans.ts";

/** A chain of products, in which layer `i` has `width(i)` columns. */
const layers =
  (count: number, width: (layer: number) => number): Expand =>
  (g, [input]) => {
    let x = input;
    for (let i = 0; i < count; i++) {
      const product = ops.matmul(g, x, weights(g, [x.shape[1] as number, width(i)], i + 2));
      x = ops.div(g, product, width(i));
    }
    return [x];
  };

describe("a plan's table of steps", () => {
  const inputs = [noise([5, 24])];

  test.each(TARGETS)("more layers of one kind add no code on %s", (_, target) => {
    const [few, many] = [3, 30].map((count) => {
      const graph = graphOf(
        layers(count, () => 24),
        inputs,
        [0],
      );
      return atOnce(lowerPlan(planOf(graph, target), target));
    });
    expect(many.steps.length).toBeGreaterThan(5 * few.steps.length);
    expect(many.module.functions.map(printFunction)).toEqual(few.module.functions.map(printFunction));
  });

  test("launches that share code get their own arguments", () => {
    expectReferenceResults(
      sourceOf(
        layers(6, () => 24),
        inputs,
        [0],
      ),
      inputs,
      1e-5,
    );
  });

  test("each step finds its action among several functions of them", () => {
    const expand = layers(18, (layer) => 25 + layer);
    const [[, target]] = TARGETS;
    const { functions } = atOnce(lowerPlan(planOf(graphOf(expand, inputs), target), target)).module;
    expect(functions.filter(({ name }) => name.startsWith("actions")).length).toBeGreaterThan(1);
    expectReferenceResults(sourceOf(expand, inputs), inputs, 1e-5);
  });
});
