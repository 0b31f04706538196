import { expect, onTestFinished, test, vi } from "vitest";
import { TRIAL_MODULES } from "../../../src/compile/support/wasm.ts";
import * as ops from "../../../src/ops/index.ts";
import { cpuDevice } from "../../../src/runtime/cpu/device.ts";
import { wasmHost } from "../../../src/runtime/wasm/host.ts";
import { Compiled } from "../../../src/variants/compiled.ts";
import { difference, identical } from "../compare.ts";
import { digits, runOnce } from "../trial.ts";

/** It needs memory for packed weights, for the arena, for a size that depends on data, and for a routine's result. */
function expand(g, [x]) {
  const y = ops.matmul(g, x, g.constant(digits("float32", 9, 5)));
  return [y, ops.sort(g, ops.maskedSelect(g, y, ops.greater(g, y, 80)), 0, false)];
}

test("a memory that is not shared may grow at any allocation, which empties every view of it", async () => {
  const host = wasmHost(TRIAL_MODULES, "this is a test");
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

test("weights, code and helpers still work after the blocks have moved to a new memory", async () => {
  const host = wasmHost(TRIAL_MODULES);
  const gap = host.allocate(2 ** 27);
  const device = cpuDevice(host);
  const [kept, disposed] = [0, 1].map(() => new Compiled({ declared: [], expand }, device));
  const inputs = [digits("float32", 3000, 9)];
  const expected = await kept.run(inputs, { threads: 2 });
  disposed.runSync(inputs, { threads: 1 });
  gap.free();
  disposed.dispose();
  expect(host.view(0, 1).buffer.byteLength).toBeLessThan(2 ** 23);
  const results = await kept.run(inputs, { threads: 2 });
  expect(results.map((result, i) => difference(result, expected[i], identical))).toEqual([undefined, undefined]);
});

test("a block grows into the free range at the end of memory", () => {
  const host = wasmHost(TRIAL_MODULES);
  for (const gigabytes of [1, 2, 3]) host.allocate(gigabytes * 2 ** 30).free();
  expect(host.view(0, 1).buffer.byteLength).toBeLessThan(3.01 * 2 ** 30);
});

test.each([
  ["any memory over 512 MB", ({ maximum }) => maximum > 2 ** 13, /; 512 MB, since the engine cannot reserve more$/],
  ["shared memory", ({ shared }) => shared, /; one thread, since the engine cannot reserve a shared memory$/],
])("the device works where the engine refuses %s", (_, refuses, description) => {
  const { Memory } = WebAssembly;
  const choosy = vi.spyOn(WebAssembly, "Memory").mockImplementation(function reserve(descriptor) {
    if (refuses(descriptor)) throw new RangeError("could not allocate memory");
    return new Memory(descriptor);
  });
  onTestFinished(() => choosy.mockRestore());
  const [device, inputs] = [cpuDevice(wasmHost(TRIAL_MODULES)), [digits("float32", 7, 9)]];
  expect(device.description).toMatch(description);
  const [y] = new Compiled({ declared: [], expand }, device).runSync(inputs, { threads: 1 });
  expect(difference(y, runOnce("reference", expand, inputs)[0], identical)).toBeUndefined();
});
