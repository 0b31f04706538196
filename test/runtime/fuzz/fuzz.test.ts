/** A short, seeded run of the fuzzer. `npm run fuzz` makes long ones. */

import { expect, test } from "vitest";
import { COMPILED_TARGETS } from "../targets.ts";
import { check, shrink } from "./check.ts";
import { generate, type Sample } from "./generate.ts";

test.each([
  { capacity: 100, count: 12 },
  { capacity: 1500, count: 8 },
  { capacity: 30_000, count: 2 },
])("$count random graphs of up to $capacity elements agree with the interpreter", ({ capacity, count }) => {
  for (let seed = capacity; seed < capacity + count; seed++) {
    expect(
      check(generate(seed, capacity), ["reference", ...COMPILED_TARGETS]),
      `--seed ${seed} --capacity ${capacity}`,
    ).toBeUndefined();
  }
});

test("shrinking leaves only the node that a fault needs", () => {
  const contracts = ({ graph }: Sample) => graph.nodes.some(({ op }) => op.kind === "contract");
  let seed = 0;
  // A graph always keeps its checks, so no shrinking could remove one.
  const isChecked = ({ graph }: Sample) => graph.nodes.some(({ op }) => op.kind === "check");
  while (!contracts(generate(seed, 100)) || isChecked(generate(seed, 100))) seed++;
  const { graph, calls } = shrink(generate(seed, 100), contracts);
  expect(graph.nodes.map(({ op }) => op.kind).filter((kind) => kind !== "constant")).toEqual(["contract"]);
  expect(calls).toHaveLength(1);
});
