/** A tiling is data: all of it is in a kernel's key, and lowering obeys it. */

import { expect, test, vi } from "vitest";
import { AVX2 } from "../../src/backends/x64/x64.ts";
import { lowerKernel } from "../../src/lower/cpu/kernel.ts";
import { matmul } from "../../src/ops/contraction.ts";
import { cpuDevice } from "../../src/runtime/cpu/device.ts";
import { callOf } from "../../src/schedule/scheduler.ts";
import { TUNINGS } from "../../src/schedule/tuning.ts";
import { printFunction } from "../../src/ssa/print.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { openHost } from "../runtime/targets.ts";
import { graphOf, launchesIn, noise, planOf, sourceOf, weights } from "./plans.ts";

const product = (g, [x]) => [matmul(g, x, weights(g, [384, 240]))];
const inputs = [noise([37, 384])];
const [{ kernel }] = launchesIn(planOf(graphOf(product, inputs, [0]), AVX2).steps);
const retiled = (change) => ({ ...kernel, tiling: { ...kernel.tiling, ...change } });

test.each(Object.entries(kernel.tiling).filter(([field]) => field !== "kind"))("%s is in the key", (field, value) => {
  const other = (x) => (Array.isArray(x) ? x.map(other) : typeof x === "boolean" ? !x : (x ?? 0) + 1);
  expect(callOf(retiled({ [field]: other(value) })).key).not.toBe(callOf(kernel).key);
});

test.each([
  { heights: [3, 2, 1] },
  { bandRows: 12 },
  { blockRows: 48 },
  { panelsFirst: true },
  { blockTerms: 64 },
  { productsPerTrip: 1 },
  { prefetchers: 0 },
])("lowering obeys %o", (change) => {
  const codeOf = (each) => printFunction(lowerKernel("product", each, AVX2).fn);
  expect(codeOf(retiled(change))).not.toBe(codeOf(kernel));
});

test("one instruction set gives the same bits under every tuning", () => {
  const results = Object.values(TUNINGS).map((tuning) => {
    const retuned = vi.spyOn(TUNINGS, "wasm", "get").mockReturnValue(tuning);
    const compiled = new Compiled(sourceOf(product, inputs, [0]), cpuDevice(openHost("wasm")));
    const [{ bytes }] = compiled.runSync(inputs, { threads: 1 });
    const kernels = compiled.inspect(inputs).listing("kernels");
    compiled.dispose();
    retuned.mockRestore();
    return { bits: Buffer.from(bytes).toString("hex"), kernels };
  });
  expect(new Set(results.map(({ kernels }) => kernels)).size).toBe(results.length);
  expect(new Set(results.map(({ bits }) => bits)).size).toBe(1);
});
