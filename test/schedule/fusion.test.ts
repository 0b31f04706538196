/** What shares a kernel, and what reaches memory. */

import { describe, expect, test } from "vitest";
import type { Builder } from "../../src/graph/builder.ts";
import type { Value } from "../../src/graph/graph.ts";
import { allSteps, runBuffers, setupLaunches } from "../../src/image/plan.ts";
import { axisNamed, expressionsOf, expressionsUnder } from "../../src/kernel/kernel.ts";
import { nominalPoints } from "../../src/kernel/strides.ts";
import { lowerPlan } from "../../src/lower/cpu/plan.ts";
import * as ops from "../../src/ops/index.ts";
import type { Launch } from "../../src/schedule/plan.ts";
import { atOnce } from "../../src/stages.ts";
import { type Expand, graphOf, launchesIn, noise, planOf, TARGETS, weights } from "./plans.ts";

const functionsIn = ({ kernel }: Launch): string[] =>
  expressionsOf(kernel).flatMap((expr) => ("fn" in expr ? expr.fn : []));
const columnsOf = (kernel) => axisNamed(kernel, kernel.tiling.columns);
const isCopy = ({ kernel }: Launch): boolean => kernel.kind === "map" && kernel.store.value.kind === "load";
const dense = (g: Builder, x: Value, seed: number): Value =>
  ops.add(g, ops.matmul(g, x, weights(g, [96, 96], seed)), weights(g, [96], seed));

describe.each(TARGETS)("on %s", (_, target) => {
  const plan = (expand: Expand, shapes: number[][], symbolic = [0]) =>
    planOf(
      graphOf(
        expand,
        shapes.map((shape) => noise(shape)),
        symbolic,
      ),
      target,
    );
  const launches = (...args: Parameters<typeof plan>) => launchesIn(plan(...args).steps);

  test("layouts and elementwise work are one kernel", () => {
    const chain: Expand = (g, [x]) => [
      ops.gelu(g, ops.add(g, g.transpose(g.slice(x, [1, 0], [40, 30]), [1, 0]), weights(g, [40]))),
    ];
    expect(launches(chain, [[50, 30]], [])).toHaveLength(1);
  });

  test("softmax is one kernel, with its scale and mask", () => {
    const masked: Expand = (g, [x, mask]) => [
      ops.softmax(g, ops.where(g, ops.less(g, mask, 1), ops.mul(g, x, 0.3), -1e9), 1),
    ];
    expect(
      launches(
        masked,
        [
          [20, 30],
          [20, 30],
        ],
        [0, 1],
      ),
    ).toHaveLength(1);
  });

  test("layer norm is one kernel, with the residual before it", () => {
    const norm: Expand = (g, [x, y]) => [
      ops.layerNorm(g, ops.add(g, x, y), [1], { weight: weights(g, [96]), bias: weights(g, [96], 3), epsilon: 1e-5 }),
    ];
    expect(
      launches(norm, [
        [20, 96],
        [20, 96],
      ]),
    ).toHaveLength(1);
  });

  test("bias, GELU and a residual are the epilogue of a product", () => {
    const [only, ...others] = launches((g, [x]) => [ops.add(g, ops.gelu(g, dense(g, x, 1)), x)], [[20, 96]]);
    expect(others).toEqual([]);
    expect(only.kernel.product).toBeDefined();
    expect(functionsIn(only)).toContain("erf");
  });

  test("an expensive operand of a product is computed once", () => {
    const all = launches((g, [x]) => [dense(g, g.unary("exp", x), 1)], [[20, 96]]);
    expect(all.filter((launch) => functionsIn(launch).includes("exp")).map(({ kernel }) => kernel.product)).toEqual([
      undefined,
    ]);
  });

  test("a mask is stored only if it is a result", () => {
    const masks = (keep: boolean) => {
      const expand: Expand = (g, [x, y]) => {
        const mask = ops.and(g, ops.less(g, x, y), ops.less(g, 0.7, x));
        return [ops.sum(g, ops.where(g, mask, ops.where(g, mask, x, y), 0), [1]), ...(keep ? [mask] : [])];
      };
      return runBuffers(
        plan(
          expand,
          [
            [20, 30],
            [20, 30],
          ],
          [0, 1],
        ),
      ).filter(({ dtype }) => dtype === "bool");
    };
    expect(masks(false)).toEqual([]);
    expect(masks(true).map(({ storage }) => storage.kind)).toEqual(["output"]);
  });

  test("a gather fuses into the scatter that it feeds", () => {
    const pass: Expand = (g, [x, edges]) => {
      const at = g.cast(edges, "int32");
      const messages = ops.mul(g, g.emit({ kind: "gather", axis: 0, operation: "take" }, [x, at])[0], 0.3);
      return g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, [
        g.full("float32", x.shape, 0),
        at,
        messages,
      ]);
    };
    const buffers = runBuffers(
      plan(
        pass,
        [
          [20, 32],
          [90, 32],
        ],
        [],
      ),
    );
    expect(buffers.filter(({ storage, dtype }) => storage.kind === "arena" && dtype === "float32")).toEqual([]);
  });

  test("batch norm leaves no trace in a convolution's kernel", () => {
    const network =
      (normalized: boolean): Expand =>
      (g, [x]) => {
        const y = ops.conv(g, x, weights(g, [32, 8, 3, 3]), { bias: weights(g, [32]) });
        const [center, variance, weight, bias] = [3, 4, 5, 6].map((seed) => weights(g, [32], seed));
        return [ops.relu(g, normalized ? ops.batchNorm(g, y, center, variance, { weight, bias, epsilon: 1e-5 }) : y)];
      };
    const [plain, normalized] = [false, true].map((each) => launches(network(each), [[1, 8, 20, 20]], [2, 3]));
    expect(normalized.map(({ key }) => key)).toEqual(plain.map(({ key }) => key));
  });

  test("nothing is copied or transposed between convolutions", () => {
    const network: Expand = (g, [x]) => {
      const first = ops.relu(g, ops.conv(g, x, weights(g, [32, 3, 3, 3]), { padding: "same" }));
      const second = ops.hardSwish(g, ops.conv(g, first, weights(g, [32, 1, 3, 3]), { groups: 32, padding: "same" }));
      const third = ops.add(g, ops.conv(g, second, weights(g, [32, 32, 1, 1])), second);
      return [ops.conv(g, third, weights(g, [32, 32, 3, 3]), { padding: "same" })];
    };
    const all = launches(network, [[1, 3, 20, 20]], [2, 3]);
    const contractions = [...all.keys()].filter((i) => all[i].kernel.product);
    expect(contractions).toHaveLength(4);
    expect(all.slice(contractions[0], contractions[3]).filter(isCopy)).toEqual([]);
  });

  test("every kernel of an instance norm after a convolution runs along the channels", () => {
    const network: Expand = (g, [x]) => {
      const norm = ops.groupNorm(g, ops.conv(g, x, weights(g, [32, 8, 3])), undefined, { epsilon: 1e-5 });
      return [ops.conv(g, norm, weights(g, [32, 32, 3]))];
    };
    const between = launches(network, [[1, 8, 50]], [2]).slice(1, -1);
    expect(between.map(({ kernel }) => nominalPoints(kernel.axes.slice(-1)))).toEqual([32, 32, 32]);
  });

  test("a convolution runs along its channels, though its rows fill vectors as well", () => {
    const [only] = launches((g, [x]) => [ops.conv(g, x, weights(g, [64, 8, 3, 3]))], [[1, 8, 6, 130]], []);
    expect(columnsOf(only.kernel).extent).toBe(64);
  });

  test("a cache that is unstacked, lengthened and stacked again is copied once", () => {
    const step: Expand = (g, [past, x]) => {
      const layers = [0, 1].map((i) => ops.concat(g, [ops.take(g, past, 0, g.full("int32", [], i)), x], 0));
      return [ops.stack(g, layers, 0), ...layers.map((layer) => ops.sum(g, layer, [1]))];
    };
    const shapes = [
      [2, 20, 8],
      [1, 8],
    ];
    expect(runBuffers(plan(step, shapes, [1])).filter(({ storage }) => storage.kind === "arena")).toEqual([]);
  });

  test("a transposed convolution runs along its channels and not its phases", () => {
    const upsample: Expand = (g, [x]) => [ops.convTranspose(g, x, weights(g, [16, 64, 16]), { strides: [16] })];
    const { kernel } = launches(upsample, [[1, 16, 20]], [2]).find(({ kernel }) => kernel.product) as Launch;
    expect(columnsOf(kernel).extent).toBe(64);
  });

  test("heads are stored so that the product after them sums over one axis", () => {
    const project: Expand = (g, [x, values]) => {
      const heads = g.transpose(ops.matmul(g, x, values), [1, 0, 2]);
      return [dense(g, g.reshape(heads, [heads.shape[0], 96]), 1)];
    };
    const shapes = [
      [3, 20, 20],
      [3, 20, 32],
    ];
    expect(launches(project, shapes, [1]).at(-1)?.kernel.product?.axes).toHaveLength(1);
  });

  test("identical layers share their code, and weights are packed at load", () => {
    const stack = (depth: number) =>
      plan((g, [x]) => [[...Array(depth).keys()].reduce((y, i) => g.unary("tanh", dense(g, y, i)), x)], [[20, 96]]);
    const [shallow, deep] = [stack(3), stack(6)];
    expect(launchesIn(deep.steps).map(({ kernel }) => kernel.product !== undefined)).toEqual(Array(6).fill(true));
    expect(new Set(setupLaunches(runBuffers(deep)).map(({ buffers }) => buffers[0])).size).toBe(6);
    const [few, many] = [shallow, deep].map((each) => atOnce(lowerPlan(each, target)).module.functions.length);
    expect(many).toBe(few);
  });

  test("what a loop does not change is computed before it", () => {
    const { steps } = plan(
      (g, [x]) => {
        const invariant = g.unary("exp", x);
        return g.loop({ limit: 5, state: [x] }, (_, [state]) => ({ state: [ops.mul(g, state, invariant)] })).final;
      },
      [[20]],
    );
    const inside = launchesIn(allSteps(steps).filter(({ kind }) => kind === "while"));
    expect(inside.map(functionsIn)).toEqual([["mul"]]);
  });

  test("a long chain of math functions is cut into kernels of bounded size", () => {
    // In one function, these would need more locals than a Wasm engine allows.
    const sines: Expand = (g, [x]) => [Array.from({ length: 399 }).reduce((y: Value) => g.unary("sin", y), x)];
    const all = launches(sines, [[37]]);
    expect(Math.max(...all.map(({ kernel }) => expressionsUnder([kernel.store.value]).length))).toBeLessThan(100);
  });
});
