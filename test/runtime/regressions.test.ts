/** Graphs that the fuzzer has caught the compiler on, cut down by hand. */

import { test } from "vitest";
import { countOf, fromElements } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import { within } from "./compare.ts";
import { expectAgreement } from "./trial.ts";

const counting = (dtype: DType, ...shape: number[]) =>
  fromElements(
    dtype,
    shape,
    Array.from({ length: countOf(shape) }, (_, i) => (i * 5 + 3) % 7),
  );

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
    [[counting("int32", 5)]],
    within(0),
  );
});
