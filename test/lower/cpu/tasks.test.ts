/** Kernels whose grids of tasks have more axes than a processor has registers. */

import { test } from "vitest";
import { type Expand, expectReferenceResults, noise, sourceOf, weights } from "../../schedule/plans.ts";

const RANK = 15;
/** In this order no two axes can merge. */
const REVERSED = [...Array(RANK).keys()].reverse();

test.each<[string, Expand]>([
  ["a transposition", (g, [x]) => [g.transpose(x, REVERSED)]],
  ["a contraction", (g, [x]) => [g.contract(x, REVERSED, weights(g, [8]), [RANK], RANK + 1)]],
])("%s of many axes", (_, expand) => {
  const inputs = [noise(Array(RANK).fill(2))];
  expectReferenceResults(sourceOf(expand, inputs), inputs);
});
