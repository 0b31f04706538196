/** What `Device` and `Executable` promise, on every device. */

import { describe, expect, test } from "vitest";
import { elementsOf, fetchDataSync, fromElements, type TensorData } from "../../src/graph/data.ts";
import { DTYPES, integerRange, isInteger } from "../../src/graph/dtype.ts";
import type { Source } from "../../src/optimize/specialize.ts";
import { DEVICES } from "../devices.ts";
import { compile, runOnce } from "./trial.ts";

type Expand = Source["expand"];

const floats = (...values: number[]) => fromElements("float32", [values.length], values);
const valuesOf = (results: readonly TensorData[]) => results.map((result) => [...elementsOf(fetchDataSync(result))]);
const negate: Expand = (g, [x]) => [g.unary("neg", x)];

/** Adds 1 to a counter until it equals the input, which a negative input takes 2⁶⁴ trips to do. */
const countUp: Expand = (g, [goal]) =>
  g.loop({ state: [g.full("int64", [], 0)] }, (_, [count]) => {
    const next = g.binary("add", count, g.full("int64", [], 1));
    return { proceed: g.compare("notEqual", next, goal), state: [next] };
  }).final;
const goal = (value: number) => [fromElements("int64", [], [value])];

describe.each(DEVICES)("%s", (device) => {
  test("results share no bytes with inputs, constants or each other", () => {
    const program = compile(device, (g, [x]) => [x, g.unary("neg", x), g.unary("neg", x), g.constant(floats(7, 8))]);
    const input = floats(1, 2);
    const expected = [
      [1, 2],
      [-1, -2],
      [-1, -2],
      [7, 8],
    ];
    const results = program.runSync([input], { threads: 1 }).map(fetchDataSync);
    for (const [i, result] of results.entries()) {
      expect(valuesOf([result])).toEqual([expected[i]]);
      result.bytes.fill(0);
    }
    expect(valuesOf(program.runSync([input], { threads: 1 }))).toEqual(expected);
    expect(valuesOf(results).flat()).toEqual(Array(8).fill(0));
  });

  test("inputs and constants may be unaligned", () => {
    const unaligned = (x: TensorData): TensorData => ({ ...x, bytes: Uint8Array.of(0, ...x.bytes).subarray(1) });
    const add: Expand = (g, [x]) => [
      g.binary("add", g.conform(x, [3], String), g.constant(unaligned(floats(10, 20, 30)))),
    ];
    expect(valuesOf(runOnce(device, add, [unaligned(floats(1, 2, 3))]))).toEqual([[11, 22, 33]]);
  });

  test("one compilation serves every size", () => {
    const program = compile(device, (g, [x]) => [g.reduce("add", x, [0])]);
    for (const length of [2, 3, 16, 1000, 17, 70_001]) {
      const ones = fromElements("float32", [length], Array(length).fill(1));
      expect(valuesOf(program.runSync([ones], { threads: 2 }))).toEqual([[length]]);
    }
    expect(program.compilations).toBe(1);
  });

  test("an input may be changed as soon as run returns, and runs may overlap", async () => {
    const program = compile(device, negate);
    const input = floats(1, 2);
    const first = program.run([input], { threads: 2 });
    input.bytes.set(floats(3, 4).bytes);
    const second = program.run([input], { threads: 2 });
    input.bytes.fill(0);
    expect((await Promise.all([first, second])).flatMap(valuesOf)).toEqual([
      [-1, -2],
      [-3, -4],
    ]);
  });

  test("an endless loop lets timers fire, can be aborted, and leaves the program usable", async () => {
    const program = compile(device, countUp);
    const [controller, reason] = [new AbortController(), new Error("enough")];
    const endless = program.run(goal(-1), { threads: 2, signal: controller.signal });
    setTimeout(() => controller.abort(reason), 20);
    await expect(endless).rejects.toBe(reason);
    expect(valuesOf(await program.run(goal(1000), { threads: 2 }))).toEqual([[1000n]]);
  });

  test("a run in flight outlives dispose", async () => {
    const program = compile(device, countUp);
    const running = program.run(goal(5000), { threads: 1 });
    program.dispose();
    expect(valuesOf(await running)).toEqual([[5000n]]);
  });

  test.each(DTYPES.filter(isInteger))("a bad %s index is named, and the next run is unharmed", (dtype) => {
    const take: Expand = (g, inputs) => g.emit({ kind: "gather", axis: 0, operation: "take" }, inputs);
    const put: Expand = (g, [x, at]) =>
      g.emit({ kind: "scatter", axis: 0, fn: "add", operation: "put" }, [x, at, g.full("float32", at.shape, 1)]);
    const [least, greatest] = integerRange(dtype);
    // 2³² would be in range if it were cut to 32 bits.
    const bad = [3n, -4n, 2n ** 32n, least, greatest].filter(
      (index) => index !== 0n && least <= index && index <= greatest,
    );
    for (const [name, expand, expected] of [
      ["take", take, [5, 7]],
      ["put", put, [6, 6, 8]],
    ] as const) {
      const program = compile(device, expand);
      const run = (index: bigint) =>
        program.runSync([floats(5, 6, 7), fromElements(dtype, [2], [0n, index])], { threads: 1 });
      for (const index of bad) {
        const message = `${name}: index ${index} is out of range for an axis of size 3`;
        expect(() => run(index)).toThrow(expect.objectContaining({ code: "index", message }));
      }
      expect(valuesOf(run(2n))).toEqual([expected]);
      program.dispose();
    }
  });

  test("a size that depends on data is checked during the run", () => {
    const program = compile(device, (g, [n]) => [
      g.conform(g.emit({ kind: "extent" }, [n])[0], [2], () => "not a pair"),
    ]);
    const run = (n: number) => valuesOf(program.runSync(goal(n), { threads: 1 }));
    expect(() => run(3)).toThrow(
      expect.objectContaining({ code: "shape", message: "not a pair (sizes in this run: 3)" }),
    );
    // Cut to 32 bits, this would pass the check.
    expect(() => run(2 ** 32 + 2)).toThrow("a size that depends on data is 4294967298");
    expect(run(2)).toEqual([[0, 1]]);
  });

  test("explain and profile speak of the same kernels", async () => {
    const program = compile(device, (g, [x]) => [
      g.contract(x, [0, 2], x, [1, 2], 2),
      ...g.emit({ kind: "routine", routine: { name: "determinant" } }, [g.contract(x, [0, 2], x, [1, 2], 2)]),
    ]);
    const inputs = [{ ...floats(1, 2, 3, 4, 5, 6), shape: [2, 3] }];
    const { kernels, routines } = program.inspect(inputs).explain();
    expect(routines).toEqual(["determinant"]);
    expect(kernels.reduce((total, { flops }) => total + flops, 0)).toBe(2 * 2 * 2 * 3);
    expect(await program.profile(inputs, { threads: 1 })).toHaveLength(kernels.length);
    expect(program.inspect(inputs).listing("graph")).toContain("contract(%0, %0)");
  });
});
