import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { refusal } from "../scratch.ts";
import { expectClose, ints, onDevices } from "./harness.ts";

type Write = (x: tk.Tensor, axis: number, indices: tk.TensorLike, values: tk.Tensor) => tk.Tensor;

/** The result of a write, and the gradients of its sum weighted by 1, 10, 100, by the base and by the values. */
function written(write: Write, base: number[], indices: number[], values: number[]) {
  const [result, pullback] = tk.vjp((x, y) => write(x, 0, indices, y), tk.tensor(base), tk.tensor(values));
  return [result, ...pullback(tk.tensor([1, 10, 100]))].map((tensor) => tensor.toArray());
}

onDevices("indexing", () => {
  test.each(["int8", "int16", "int32", "int64"] as const)("a negative %s index counts from the end", (dtype) => {
    const [x, indices] = [tk.tensor([1, 2, 3]), tk.tensor([-1, -3], { dtype })];
    expect(x.indexSelect(0, indices).toArray()).toEqual([3, 1]);
    expect(x.gather(-1, indices).toArray()).toEqual([3, 1]);
    expect(x.scatterAdd(0, indices, [10, 20]).toArray()).toEqual([21, 2, 13]);
  });

  test.each([tk.indexPut, tk.scatter])("the last of duplicate writes wins, and only it gets a gradient", (write) => {
    expect(written(write, [1, 2, 3], [2, 0, -1], [7, 8, 9])).toEqual([
      [8, 2, 9],
      [0, 10, 0],
      [0, 1, 100],
    ]);
  });

  test("ties of a maximum or minimum share the gradient, the base included", () => {
    const shared = [
      [0.25, 0, 100],
      [0.25, 0.25, 0.25, 10, 0],
    ];
    expect(written(tk.scatterMax, [5, 0, 3], [0, 0, 0, 1, 2], [5, 5, 5, 4, 1])).toEqual([[5, 4, 3], ...shared]);
    expect(written(tk.scatterMin, [5, 9, 0], [0, 0, 0, 1, 2], [5, 5, 5, 4, 1])).toEqual([[5, 4, 0], ...shared]);
  });

  test("a maximum or minimum propagates NaN from either side", () => {
    for (const write of [tk.scatterMax, tk.scatterMin]) {
      expectClose(write([Number.NaN, 1, 2], 0, [0, 1, 1], [5, Number.NaN, 7]), [Number.NaN, Number.NaN, 2]);
    }
  });

  test("64-bit values and the base survive a write", () => {
    const ids = tk.tensor([2n ** 60n, 1n]);
    expect(ids.scatterMax(0, [0, 1], [2n ** 60n + 1n, 0n]).toArray()).toEqual([2n ** 60n + 1n, 1n]);
    expect(ids.toArray()).toEqual([2n ** 60n, 1n]);
  });

  test.each(["indexSelect", "gather", "indexPut", "scatter", "scatterAdd", "scatterMax", "scatterMin"] as const)(
    "%s reports an index out of range when it is read, each time",
    async (name) => {
      const values = name === "indexSelect" || name === "gather" ? undefined : 1;
      const use = (indices: tk.Tensor) => tk.zeros([3])[name](0, indices, values).add(1);
      const result = use(ints([0, -4]));
      const message = `index: ${name}: index -4 is out of range for an axis of size 3`;
      expect([await refusal(() => result.toArray()), await refusal(() => result.data())]).toEqual([message, message]);
      expect(
        use(ints([0, -3]))
          .isfinite()
          .all()
          .item(),
      ).toBe(true);
    },
  );

  test("a wide index is not wrapped into range", async () => {
    expect(
      await refusal(() =>
        tk
          .zeros([3])
          .take(tk.tensor([2n ** 32n]))
          .toArray(),
      ),
    ).toContain("index 4294967296 is");
    const huge = tk.tensor([2n ** 64n - 1n], { dtype: "uint64" });
    expect(await refusal(() => tk.zeros([3]).take(huge).toArray())).toContain("index 18446744073709551615 is");
  });

  test("where does not excuse an index", async () => {
    const indices = ints([0, 9]);
    expect(await refusal(() => tk.where(indices.less(3), tk.ones([3]).take(indices), 0).toArray())).toContain(
      "index 9",
    );
  });

  test("the error waits for a read, through jit, grad and a long chain", async () => {
    const [x, bad] = [tk.ones([3]), ints([9])];
    let chain = x.take(bad);
    for (let i = 0; i < 600; i++) chain = chain.neg();
    const results = [
      tk
        .jit((y: tk.Tensor) => y.take(bad))(x)
        .add(1),
      tk.jit((y: tk.Tensor) => y.exp())(x.take(bad)),
      tk.grad((y: tk.Tensor) => y.take(bad).sum())(x),
      chain,
    ];
    for (const result of results) expect(await refusal(() => result.toArray())).toMatch(/^index: take: index 9/);
  });
});
