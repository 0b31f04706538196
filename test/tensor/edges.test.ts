/** Padding, singular points and overflow. Where PyTorch has an answer, the expected value is its. */

import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import * as k from "../../src/kernel-entry.ts";
import { refusal } from "../scratch.ts";
import { COMPILED_DEVICES, expectClose, numbers, onDevices } from "./harness.ts";

const t = tk.tensor;
const slope = (f: (x: tk.Tensor) => tk.Tensor, x: tk.Tensor) => tk.grad((y: tk.Tensor) => f(y).sum())(x);

onDevices("crossEntropy", () => {
  const logits = () => tk.arange(0, 600).mul(0.37).sin().reshape([3, 200]);
  const lossOf = (row: number, label: number) => -(logits().logSoftmax().slice(row, label).item() as number);

  test("leaves padding out, and reduces as it is told", () => {
    const [first, last] = [lossOf(0, 5), lossOf(2, 7)];
    expectClose(logits().crossEntropy([5, -100, 7]), (first + last) / 2);
    expectClose(logits().crossEntropy([5, -100, 7], { reduction: "sum" }), first + last);
    expectClose(logits().crossEntropy([5, 0, 7], { reduction: "none", ignoreIndex: 0 }), [first, 0, last]);
    expectClose(logits().crossEntropy([-100, -100, -100]), Number.NaN);
    // In a byte, -100 would be 156.
    expectClose(
      logits()
        .crossEntropy(Uint8Array.of(156, 156, 156), { reduction: "none" })
        .slice(0),
      lossOf(0, 156),
    );
  });

  test("gives padding no gradient", () => {
    const padded = t([0, 0, -Infinity, 3], { shape: [2, 2] });
    expectClose(slope((x) => x.crossEntropy([0, -100]), padded).flatten(), [-0.5, 0.5, 0, 0]);
  });

  test("refuses other negative labels, as oneHot does", async () => {
    const message = "index: crossEntropy: a label is negative, and ignoreIndex is -100";
    expect(await refusal(() => logits().crossEntropy([5, -1, 7]).item())).toBe(message);
    expect(await refusal(() => slope((x) => x.crossEntropy([5, -1, 7]), logits()).toArray())).toBe(message);
    expect(await refusal(() => logits().crossEntropy([5, 200, 7]).item())).toContain("index 200 is out of range");
    expect(await refusal(() => tk.oneHot([1, -100], 200).toArray())).toBe("index: oneHot: a class is negative");
  });
});

onDevices("a query that sees no key", () => {
  const operands = () => [1, 2, 3].map((i) => tk.arange(0, 48).mul(i).sin().reshape([2, 2, 4, 3]));
  const padding = () => t([0, 0, 1, 1, 1, 1, 1, 1], { dtype: "bool", shape: [2, 1, 1, 4] });

  test.each<[string, () => tk.AttentionOptions]>([
    ["left padding", () => ({ mask: padding(), causal: true })],
    ["left padding as floats", () => ({ mask: tk.where(padding(), 0, -Infinity), causal: true })],
    ["one whole mask", () => ({ mask: padding().logicalAnd(tk.ones([4, 4]).tril()) })],
  ])("gives zeros, and no gradient, with %s", (_, options) => {
    const results = (f: (...operands: tk.Tensor[]) => tk.Tensor) => {
      const [y, pullback] = tk.vjp(f, ...operands());
      return [y, ...pullback(y.onesLike())].map((x) => x.slice(0));
    };
    const unpadded = results((...all) => {
      const [q, k, v] = all.map((x) => x.narrow(2, 2, 2));
      return tk.concat([tk.zeros([2, 2, 2, 3]), tk.attention(q, k, v, { causal: true })], 2);
    });
    for (const [i, x] of results((q, k, v) => tk.attention(q, k, v, options())).entries()) expectClose(x, unpadded[i]);
  });

  test("gives zeros before the first key, and where heads share keys", () => {
    const [q, k, v] = [tk.ones([4, 2, 1]), tk.ones([2, 2, 1]), tk.ones([2, 2, 1])];
    expect(numbers(tk.attention(q, k, v, { causal: true, causalOffset: -1 }))).toEqual([0, 1, 0, 1, 0, 1, 0, 1]);
    const mask = t([true, false, true, true], { shape: [4, 1, 1] });
    expect(numbers(tk.attention(q, k, v, { mask }))).toEqual([1, 1, 0, 0, 1, 1, 1, 1]);
    expect(numbers(tk.attention(q, k, v, { mask: false }))).toEqual(Array(8).fill(0));
  });

  test("cannot be asked for with integers, which would be added", async () => {
    const [q, k, v] = operands();
    expect(await refusal(() => tk.attention(q, k, v, { mask: padding().astype("int64") }))).toContain('astype("bool")');
  });
});

onDevices("singular points", () => {
  describe.each(["float32", "float64"] as const)("in %s", (dtype) => {
    test.each<[string, (x: tk.Tensor) => tk.Tensor, number[], number[]]>([
      ["norm", tk.norm, [0, 0], [0, 0]],
      ["std", tk.std, Array(7).fill(0.1), Array(7).fill(0)],
      ["atan2 by y", (y) => y.atan2(0), [0, -0], [0, 0]],
      ["atan2 by x", (x) => tk.atan2(0, x), [0, -0], [0, 0]],
      ["asin", tk.asin, [1, -1, 0], [Infinity, Infinity, 1]],
      ["acos", tk.acos, [1, -1, 0], [-Infinity, -Infinity, -1]],
      ["sinh", tk.sinh, [800, -800, 1e10, Infinity, 0], [Infinity, Infinity, Infinity, Infinity, 1]],
      ["clip", (x) => x.clip(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]],
    ])("have the gradient of %s, in reverse and forward", (_, f, points, expected) => {
      const x = t(points, { dtype });
      expectClose(slope(f, x), expected, 0);
      const tangent = tk.jvp((y: tk.Tensor) => f(y), [x], [x.onesLike()])[1];
      expectClose(tangent.broadcastTo(x.shape), expected, 0);
    });

    test("leave a constant no deviation, and a zero quotient its sign", () => {
      expect(numbers(tk.full([7, 3], 0.1, { dtype }).std(0))).toEqual([0, 0, 0]);
      expect(numbers(t([-1, -0, 0], { dtype }).floorDivide([-3, 1, -1]))).toEqual([0, -0, -0]);
    });
  });
});

onDevices(
  "a total of integers",
  () => {
    const filled = (count: number, value: number, dtype: tk.DType) => tk.full([count], value, { dtype });

    test("is right as long as it fits", () => {
      expect(filled(16_843_009, 255, "uint8").sum().item()).toBe(2 ** 32 - 1);
      expect(filled(65_537, -32_767, "int16").cumsum().slice(-1).item()).toBe(-65_537 * 32_767);
      expect(
        t(Int32Array.of(2 ** 31 - 1, 2 ** 31 - 1, -(2 ** 31)))
          .sum()
          .item(),
      ).toBe(2 ** 31 - 2);
      expect(
        tk
          .concat([filled(200, 255, "uint8"), Uint8Array.of(0)])
          .prod()
          .item(),
      ).toBe(0);
      expect(filled(17_000_000, 255, "uint8").astype("int64").sum().item()).toBe(4_335_000_000n);
      expectClose(filled(17_000_000, 255, "uint8").mean(), 255);
    });

    test.each<[string, () => tk.Tensor]>([
      ["sum: the result does not fit in uint32", () => filled(16_843_010, 255, "uint8").sum()],
      ["sum: the result does not fit in int32", () => tk.arange(100_000).sum()],
      ["cumulativeSum: the result does not fit in int32", () => filled(70_000, -32_768, "int16").cumsum()],
      ["prod: the result does not fit in uint32", () => filled(5, 255, "uint8").prod()],
      ["cumulativeProd: the result does not fit in int32", () => tk.arange(1, 14).cumprod()],
      ["dot: the result does not fit in uint8", () => filled(2, 200, "uint8").dot(filled(2, 1, "uint8"))],
      ["einsum: the result does not fit in int8", () => tk.einsum("i->", filled(2, 100, "int8"))],
      [
        "conv1d: the result does not fit in uint8",
        () => tk.conv1d([[Uint8Array.of(200, 200)]], [[Uint8Array.of(1, 1)]]),
      ],
      [
        "reduce: the result does not fit in uint8",
        () => k.apply(k.reduce("sum", k.load(0, { shape: [2] }, "uint8"), 0), [filled(2, 200, "uint8")]),
      ],
    ])("is refused: %s", async (message, compute) => {
      expect(await refusal(() => compute().dataSync())).toContain(`overflow: ${message}. Cast`);
    });

    test.each(["int32", "uint32"] as const)("of %s is refused wherever a running sum leaves it", async (dtype) => {
      const [Storage, most] = dtype === "int32" ? [Int32Array, 2 ** 31 - 1] : [Uint32Array, 2 ** 32 - 1];
      const terms = (at: number, second: number) =>
        new Storage(9000).fill(most, at, at + 1).fill(second, at + 1, at + 2);
      for (const at of [0, 4095, 4096, 8191, 8998]) {
        for (const reverse of [false, true]) {
          const sums = (second: number) => t(terms(at, second)).cumsum(0, { reverse }).dataSync();
          expect(sums(0).at(reverse ? 0 : -1)).toBe(most);
          expect(await refusal(() => sums(1))).toContain("does not fit");
        }
      }
      const columns = tk.tensor(Storage.of(1, most, 2, 1)).reshape([2, 2]);
      expect(await refusal(() => columns.cumsum(0).dataSync())).toContain("does not fit");
      expect(columns.cumsum(0, { exclusive: true }).toArray()).toEqual([
        [0, 0],
        [1, most],
      ]);
      expect(tk.zeros([3, 0], { dtype }).cumsum(0).shape).toEqual([3, 0]);
    });

    test("may run to either end of int32, in a batch too", async () => {
      const terms = t(Int32Array.of(-(2 ** 31), 2 ** 31 - 1, 2 ** 31 - 1, -(2 ** 31)));
      const sums = [-(2 ** 31), -1, 2 ** 31 - 2, -2];
      expect(
        tk
          .vmap((row: tk.Tensor) => row.cumsum())(tk.stack([terms, terms]))
          .toArray(),
      ).toEqual([sums, sums]);
      expect(
        await refusal(() =>
          t(Int32Array.of(-(2 ** 31), -1, 1))
            .cumsum()
            .dataSync(),
        ),
      ).toContain("does not fit");
      const program = tk.trace(({ x }) => ({ y: x.cumsum(0) }), { x: { dtype: "int32", shape: ["n"] } });
      expect(program.runSync({ x: terms }).y.toArray()).toEqual(sums);
      expect(program.runSync({ x: t(new Int32Array()) }).y.toArray()).toEqual([]);
    });

    test("is checked in a traced program, at any size", async () => {
      const program = tk.trace(({ x }) => ({ y: x.sum() }), { x: { dtype: "int16", shape: ["n"] } });
      const loaded = await tk.load(program.encode());
      expect(loaded.runSync({ x: filled(3, 30_000, "int16") }).y.item()).toBe(90_000);
      expect(await refusal(() => loaded.runSync({ x: filled(80_000, 30_000, "int16") }))).toContain(
        "overflow: sum: the result does not fit",
      );
    });

    test("costs no check where it is sure to fit", () => {
      const kernelsOf = (x: tk.Tensor) => tk.jit((y: tk.Tensor) => y.sum(1)).explain(x).kernels.length;
      expect((["bool", "uint8"] as const).map((dtype) => kernelsOf(tk.ones([8, 1000], { dtype })))).toEqual([1, 1]);
    });
  },
  COMPILED_DEVICES,
);
