import { expect, test } from "vitest";
import { AVX2, AVX512_VNNI } from "../../src/backends/x64/x64.ts";
import { fromElements } from "../../src/graph/data.ts";
import * as ops from "../../src/ops/index.ts";
import { expectReferenceResults, graphOf, launchesIn, noise, planOf, sourceOf, weights } from "./plans.ts";

test("a repeated layer is fitted once, and runs on its own buffers", () => {
  const inputs = [noise([9, 40]), noise([40, 40], 7)];
  const stack = (g, [x, given]) => {
    const layers = [weights(g, [40, 40], 1), weights(g, [40, 40], 2), given, weights(g, [40, 40], 3)];
    return [
      g.unary(
        "neg",
        ops.sum(
          g,
          layers.reduce((y, w) => ops.matmul(g, y, w), g.unary("exp", x)),
        ),
      ),
    ];
  };
  const kernels = launchesIn(planOf(graphOf(stack, inputs), AVX2).steps).map(({ kernel }) => kernel);
  const [first, second, third, fourth] = kernels.filter(({ kind }) => kind === "contraction");
  expect([second === first, third === first, fourth === first]).toEqual([true, false, true]);
  expectReferenceResults(sourceOf(stack, inputs), inputs, 1e-5);
});

test("a choice that rests on one layer's weights is not repeated for another's", () => {
  const inputs = [fromElements("uint8", [4, 96], Array(384).fill(255))];
  const layers = (g, [x]) =>
    [3, 127].map((value) => {
      const w = g.constant(fromElements("int8", [96, 96], Array(96 * 96).fill(value)));
      return ops.matmul(g, g.cast(x, "int32"), g.cast(w, "int32"));
    });
  const groupsOn = (target) =>
    launchesIn(planOf(graphOf(layers, inputs), target).steps).flatMap(({ kernel }) => kernel.tiling?.group ?? []);
  expect(groupsOn(AVX2)).toEqual([4, 2]);
  expect(groupsOn(AVX512_VNNI)).toEqual([4, 4]);
  expectReferenceResults(sourceOf(layers, inputs), inputs);
});
