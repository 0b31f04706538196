/** A short, seeded run of the mutation fuzzer. `npm run fuzz:files` makes long ones. */

import { expect, test } from "vitest";
import { FORMATS } from "./mutate.ts";
import { damaged, originalsOf, trial } from "./trial.ts";

test.each(FORMATS)("a damaged %s file gives a result or a TensorkilnError", async (format) => {
  const originals = await originalsOf(format);
  const endings = new Set<string>();
  for (let seed = 0; seed < (format === "onnx" || format === "tkp" ? 40 : 300); seed++) {
    endings.add(await trial(format, damaged(format, originals, seed)));
  }
  // Damage that is always refused, or never, would test nothing.
  expect(endings).toContain("result");
  expect(endings.size).toBeGreaterThan(1);
});
