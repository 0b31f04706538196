import { expect, test } from "vitest";
import * as ops from "../../../src/ops/index.ts";
import { Compiled } from "../../../src/runtime/compiled.ts";
import { cpuDevice } from "../../../src/runtime/cpu/device.ts";
import { wasmHost } from "../../../src/runtime/wasm/host.ts";
import { difference, identical } from "../compare.ts";
import { digits, runOnce } from "../trial.ts";

/** It needs memory for packed weights, for the arena, for a size that depends on data, and for a routine's result. */
function expand(g, [x]) {
  const y = ops.matmul(g, x, g.constant(digits("float32", 9, 5)));
  return [y, ops.sort(g, ops.maskedSelect(g, y, ops.greater(g, y, 80)), 0, false)];
}

test("a memory that is not shared may grow at any allocation, which empties every view of it", async () => {
  const host = wasmHost("this is a test");
  const growing =
    (allocate) =>
    (...args) => {
      const view = host.view(0, 1);
      while (view.length > 0) host.allocate(2 ** 16);
      return allocate(...args);
    };
  const [allocate, allocateResult, borrow] = [host.allocate, host.allocateResult, host.borrow].map(growing);
  const program = new Compiled({ declared: [], expand }, cpuDevice({ ...host, allocate, allocateResult, borrow }));
  for (const x of [digits("float32", 7, 9), digits("float32", 600, 9)]) {
    const [results, expected] = [await program.run([x], { threads: 2 }), runOnce("reference", expand, [x])];
    expect(results.map((result, i) => difference(result, expected[i], identical))).toEqual([undefined, undefined]);
  }
});
