/** What is published: the medians of several runs. A ratio's two times always come from one run. */

import { quantile } from "../src/cli/measuring.ts";
import type { Row, Side } from "./compare.ts";
import type { Results } from "./results.ts";
import { growthOf } from "./scaling.ts";

/** For each key, its items. */
function grouped<Item>(items: readonly Item[], keyOf: (item: Item) => string): Item[][] {
  return [...new Set(items.map(keyOf))].map((key) => items.filter((item) => keyOf(item) === key));
}

/** An item with no figure has failed, and is chosen before any other, so that no failure is hidden. */
const middle = <Item>(items: readonly Item[], figureOf: (item: Item) => number | undefined): Item =>
  items.find((item) => figureOf(item) === undefined) ??
  items.toSorted((a, b) => Number(figureOf(a)) - Number(figureOf(b)))[(items.length - 1) >> 1];

function middleRow(rows: readonly Row[]): Row {
  const row = middle(rows, ({ ratio }) => ratio);
  const withMemory = (side: "ours" | "peer"): Side => ({
    ...row[side],
    peakBytes: quantile(
      rows.map((each) => each[side]?.peakBytes ?? 0),
      0.5,
    ),
  });
  return { ...row, ours: withMemory("ours"), peer: row.peer && withMemory("peer") };
}

export const medianRun = (runs: readonly Results[]): Pick<Results, "rows" | "findings"> => ({
  rows: grouped(
    runs.flatMap(({ rows }) => rows),
    ({ workload, device }) => `${workload} ${device}`,
  ).map(middleRow),
  findings: grouped(
    runs.flatMap(({ findings }) => findings),
    ({ name }) => name,
  ).map((same) => middle(same, (finding) => growthOf(finding, "ms"))),
});
