import { expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import { refusal } from "../scratch.ts";
import { ints, numbers, onDevices } from "./harness.ts";

const doubles = (values: tk.Literal) => tk.tensor(values, { dtype: "float64" });
const longs = (values: tk.Literal) => tk.tensor(values, { dtype: "int64" });
const ODD = 2 ** 24 + 1;

onDevices("JavaScript numbers", () => {
  const zero = () => doubles(0);

  test.each<[string, () => tk.Tensor, number[]]>([
    ["equal", () => doubles([0.1]).equal([0.1]), [1]],
    ["concat", () => tk.concat([doubles([1]), [0.1]]), [1, 0.1]],
    ["where", () => tk.where([false], doubles([1]), [0.1]), [0.1]],
    ["where of two scalars", () => tk.where([true, false], 0.1, 0.2).add(zero()), [0.1, 0.2]],
    ["clip", () => doubles([0]).clip([0.1]), [0.1]],
    ["matmul", () => doubles([1]).matmul([[0.1]]), [0.1]],
    ["astype", () => tk.astype([0.1, ODD], "float64"), [0.1, ODD]],
    ["a function of a number", () => tk.sqrt(2).add(zero()), [Math.SQRT2]],
    ["a range, reshaped", () => tk.arange(2, 4).mul(0.1).reshape([2, 1]).add(zero()), [0.2, 3 * 0.1]],
    ["a size", () => tk.div(1, tk.ones([3]).size(0)).add(zero()), [1 / 3]],
    [
      "a trip number",
      () => tk.loop({ init: zero(), count: 4, body: (_, __, i) => ({ state: zero().add(i.mul(0.1)) }) }).state,
      [3 * 0.1],
    ],
    [
      "a loop's first state",
      () => tk.loop({ init: [zero(), 0.1] as tk.Tensor[], count: 1, body: (state) => ({ state }) }).state[1],
      [0.1],
    ],
    [
      "a loop's next state",
      () => tk.loop({ init: zero(), count: 1, body: () => ({ state: 0.1 as never }) }).state,
      [0.1],
    ],
    ["an argument of grad", () => tk.grad((x: tk.TensorLike) => tk.square(x).mul(doubles(1)))(0.1), [0.2]],
    ["a tangent", () => tk.jvp((x: tk.Tensor) => x, [zero()], [0.1 as never])[1], [0.1]],
    ["a cotangent", () => tk.vjp((x: tk.Tensor) => x, zero())[1](0.1 as never)[0], [0.1]],
    ["dropout's rate", () => tk.random.dropout(tk.random.key(0), doubles(Array(9).fill(1)), 0.1).max(), [1 / 0.9]],
    [
      "a schedule",
      () => {
        const sgd = tk.sgd({ learningRate: (step) => step.add(1).mul(0.1) });
        return sgd.update(zero(), doubles(-1), sgd.init(zero()))[0];
      },
      [0.1],
    ],
    ["equal, to int64", () => longs([ODD, ODD]).equal([ODD, ODD - 1]), [1, 0]],
    ["concat, to int64", () => tk.concat([longs([ODD]), [ODD + 2]]), [ODD, ODD + 2]],
    ["add, to int32", () => ints([ODD]).add([2]), [ODD + 2]],
    ["astype, to int64", () => tk.astype([ODD], "int64"), [ODD]],
  ])("arrive exactly through %s", (_, compute, expected) => {
    expect(numbers(compute())).toEqual(expected);
  });

  test("arrive exactly as a mask", () => {
    const [q, v] = [doubles([[0]]), doubles([[1], [0]])];
    const result = tk.attention(q, doubles([[0], [0]]), v, { mask: [0.1, 0] });
    expect(result.item()).toBeCloseTo(1 / (1 + Math.exp(-0.1)), 14);
  });

  test("stay rounded once they are given a dtype, and not because they were read", () => {
    const tenth = tk.arange(1, 2).mul(0.1);
    expect([tenth.dtype, tenth.item(), tenth.add(zero()).item()]).toEqual(["float32", Math.fround(0.1), 0.1]);
    for (const single of [tk.tensor(0.1), tk.full([], 0.1), tenth.astype("float32"), tenth.mul(tk.ones([]))]) {
      expect(single.add(zero()).item()).toBe(Math.fround(0.1));
    }
  });

  test("outlive the integers that they were made with", () => {
    const count = ints(1);
    const half = count.mul(0.5);
    count.dispose();
    expect(half.add(zero()).item()).toBe(0.5);
  });

  test("are not rounded to 16 bits before arithmetic", () => {
    const x = tk.tensor([60_000], { dtype: "float16" });
    const results = [x.div(120_000), x.mul(2 ** -26), tk.div(120_000, x), x.sub(70_000)];
    expect(results.map((y) => y.item())).toEqual([0.5, 60_000 * 2 ** -26, 2, -10_000]);
    expect(new Set(results.map((y) => y.dtype))).toEqual(new Set(["float16"]));
  });

  test("do not make a range wrap, or a power truncate", async () => {
    expect(await refusal(() => tk.arange(2e9, 3e9, 5e8))).toBe("dtype: arange: 2500000000 does not fit in int32");
    expect(await refusal(() => ints(2).pow(-1))).toContain("dtype: pow: int32 to the power -1 is a fraction");
  });
});
