import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { HOSTED_DEVICES } from "../runtime/targets.ts";
import { watchedCache } from "./cache/watch.ts";

describe.each(HOSTED_DEVICES)("jit on %s", (device) => {
  const full = (shape, value) =>
    tk.tensor(new Float32Array(shape.reduce((a, b) => a * b)).fill(value), { shape, device });

  /** Each call makes the function anew, as another process would. */
  function layer({ weight = 1, bias = 0, scale = 2, rows = 3 } = {}) {
    const [w, b] = [full([100, 100], weight), full([100], bias)];
    const f = tk.jit((x: tk.Tensor) => x.matmul(w).add(b).mul(scale).max());
    const result = f(full([rows, 100], 1)).item();
    f.dispose();
    return result;
  }

  test("the code is cached for any sizes and large weights, and never for another function", async () => {
    const { counting, folder } = watchedCache();
    expect(await counting(() => layer())).toMatchObject({ result: 200, here: 1 });
    expect(folder.files()[0].bytes).toBeLessThan(4 * 100 * 100);
    expect(await counting(() => layer({ rows: 7, weight: 3 }))).toMatchObject({ result: 600, here: 0 });
    expect(await counting(() => layer({ bias: 5 }))).toMatchObject({ result: 210, here: 1 });
    expect(await counting(() => layer({ scale: 4 }))).toMatchObject({ result: 400, here: 1 });
    expect(await counting(() => layer({ rows: 1 }))).toMatchObject({ result: 200, here: 1 });
  });

  test("numbers that JSON spells alike are told apart", () => {
    watchedCache();
    for (const value of [0, -0, NaN, Infinity, -Infinity]) {
      const padded = tk.jit((x: tk.Tensor) => x.pad([[1, 0]], { value }));
      expect(padded(full([2], 1)).toArray()).toEqual([value, 1, 1]);
    }
  });

  test("two weights are not mistaken for one that is used twice", () => {
    watchedCache();
    const [a, b] = [full([80, 80], 1), full([80, 80], 2)];
    const through = (first, second) =>
      tk.jit((x: tk.Tensor) => x.matmul(first).relu().matmul(second).max())(full([2, 80], 1));
    expect([through(a, a), through(a, b), through(b, b)].map((y) => y.item())).toEqual([6400, 12800, 25600]);
  });
});
