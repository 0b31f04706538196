import { expect, test } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import { fromElements } from "../../src/graph/data.ts";
import { expectReferenceResults, graphOf, launchesIn, noise, planOf, sourceOf } from "./plans.ts";

const [NODES, EDGES, WIDTH] = [7, 30, 21];
const targets = Array.from({ length: EDGES }, (_, i) => (i * i) % NODES);
const inputs = [noise([NODES, WIDTH]), fromElements("int32", [EDGES, 1], targets), noise([EDGES, WIDTH], 2)];

const scatter = (g, fn, base, at, updates) =>
  g.emit({ kind: "scatter", axis: 0, fn, operation: "put" }, [base, g.broadcast(at, updates.shape), updates])[0];

/** Each with the scatter kernels that it takes. */
const CASES = {
  "the same updates, combined three ways": [
    (g, [h, at, m]) => ["add", "max", "replace"].map((fn) => scatter(g, fn, h, at, m)),
    1,
  ],
  "one combination on two bases": [
    (g, [h, at, m]) => [h, g.unary("neg", h)].map((x) => scatter(g, "add", x, at, m)),
    1,
  ],
  "other updates": [(g, [h, at, m]) => [m, g.unary("neg", m)].map((x) => scatter(g, "add", h, at, x)), 2],
  "the second updates the first's result": [
    (g, [h, at, m]) => [scatter(g, "mul", scatter(g, "add", h, at, m), at, m)],
    2,
  ],
  "the second's base is made from the first's result": [
    (g, [h, at, m]) => [scatter(g, "max", g.unary("sqrt", scatter(g, "add", h, at, m)), at, m)],
    2,
  ],
};

test.each(Object.entries(CASES))("%s", (_, [expand, count]) => {
  const launches = launchesIn(planOf(graphOf(expand, inputs), AVX2).steps);
  expect(launches.filter(({ kernel }) => kernel.kind === "scatter")).toHaveLength(count);
  expectReferenceResults(sourceOf(expand, inputs), inputs, 1e-5);
});

test.each([
  ["add", "max", "min"],
  ["max", "min", "add"],
])("a long sum joins the others, and its later rounds follow: %s, %s, %s", (...combiners) => {
  const edges = 3000;
  const many = [inputs[0], fromElements("int32", [edges, 1], Array(100).fill(targets).flat()), noise([edges, WIDTH])];
  const expand = (g, [h, at, m]) => combiners.map((fn) => scatter(g, fn, h, at, m));
  const launches = launchesIn(planOf(graphOf(expand, many), AVX2).steps);
  expect(launches.filter(({ kernel }) => kernel.kind === "scatter")).toHaveLength(2);
  expectReferenceResults(sourceOf(expand, many), many, 1e-2);
});
