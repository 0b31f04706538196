import { describe, expect, test } from "vitest";
import * as tk from "../../src/index.ts";
import * as k from "../../src/kernel-entry.ts";
import { Random } from "../random.ts";
import { refusal } from "../scratch.ts";
import { expectClose, numbers, onDevices } from "./harness.ts";

const matrix = () => k.load(0, { shape: [2, 3], strides: [3, 1], offset: 0 }, "float32");
const spread = (x: k.KernelValue) => k.layout({ kind: "broadcast", shape: [2, 3] }, x);

function softmax(x = matrix()): k.KernelValue {
  const weights = k.id(k.unary("exp", k.binary("sub", x, spread(k.id(k.reduce("max", x, 1))))));
  return k.binary("div", weights, spread(k.reduce("sum", weights, 1)));
}

onDevices("custom kernels", () => {
  test("run, and work under jit, grad and vmap", () => {
    const xs = tk.arange(12).sin().reshape([2, 2, 3]);
    const slope = (f: (x: tk.Tensor) => tk.Tensor) =>
      tk.jit(tk.vmap(tk.grad((x: tk.Tensor) => f(x).square().sum())))(xs);
    expectClose(k.apply(softmax(), [xs.slice(0)]), xs.slice(0).softmax());
    expectClose(
      slope((x) => k.apply(softmax(), [x])),
      slope(tk.softmax),
    );
  });

  test("load through any strides", () => {
    const random = new Random(1);
    for (let trial = 0; trial < 12; trial++) {
      const shape = [0, 1, 2].map(() => random.integer(1, 3));
      const strides = shape.map(() => random.integer(-4, 6));
      const expected = shape.reduce(
        (all, size, axis) => all.flatMap((at) => [...Array(size).keys()].map((i) => at + i * strides[axis])),
        [24],
      );
      const kernel = k.load(1, { shape, strides, offset: 24 }, "int32");
      expect(numbers(k.apply(kernel, [tk.zeros([1]), tk.arange(64).reshape([8, 8])]))).toEqual(expected);
    }
  });

  test("arrange, select and cast", () => {
    const layouts: k.Layout[] = [
      { kind: "transpose", axes: [1, 0] },
      { kind: "flip", axis: 0 },
      { kind: "merge", axis: 0, count: 2 },
      { kind: "narrow", axis: 0, start: 1, length: 4 },
      { kind: "pad", axis: 0, before: 2, after: 0, value: 9 },
      { kind: "split", axis: 0, sizes: [2, 3] },
    ];
    const x = layouts.reduce((value, layout) => k.layout(layout, value), matrix());
    const kernel = k.cast(
      k.select(k.binary("less", x, k.constant(2, "float32")), k.constant(-1, "float32"), x),
      "int8",
    );
    expect(k.apply(kernel, [tk.arange(0, 6, { dtype: "float32" })]).toArray()).toEqual([
      [9, 9, 5],
      [-1, 4, -1],
    ]);
  });
});

describe("kernel values", () => {
  const x = matrix();

  test("are equal by structure, whatever they share and whichever alias they use", () => {
    const [a, b] = [k.binary("mul", x, x), k.binary("multiply", matrix(), matrix())];
    expect([k.equals(a, b), k.compare(a, b), k.hash(a)]).toEqual([true, 0, k.hash(b)]);
    expect(k.format(a)).toBe("%0: float32[2, 3] = load 0 strides=[3, 1] offset=0\n%1: float32[2, 3] = mul(%0, %0)");
  });

  test("are totally ordered", () => {
    const constants = [0, -0, Number.NaN].map((value) => k.constant(value, "float32"));
    const values = [
      x,
      k.id(x),
      softmax(),
      k.reduce("sum", x, 0),
      k.reduce("max", x, 0),
      k.constant(0, "float64"),
      ...constants,
    ];
    const sorted = values.toSorted(k.compare);
    for (const [i, a] of sorted.entries()) {
      expect(sorted.map((b) => k.compare(a, b))).toEqual(sorted.map((_, j) => Math.sign(i - j)));
    }
    expect(new Set(values.map(k.hash)).size).toBe(values.length);
  });

  test("take time by their size, and not by their paths", () => {
    const doubled = () => Array.from({ length: 60 }).reduce<k.KernelValue>((y) => k.binary("add", y, y), matrix());
    expect(k.equals(doubled(), doubled())).toBe(true);
    expect(
      k
        .apply(doubled(), [tk.ones([6])])
        .max()
        .item(),
    ).toBe(2 ** 60);
  });

  test.each<[() => unknown, string]>([
    [
      () => k.binary("add", x, k.reduce("sum", x, 1)),
      "shape: add of float32[2, 3] and float32[2, 1]: the shapes differ",
    ],
    [() => k.binary("add", x, k.constant(1, "int32")), "dtype: add of float32[2, 3] and int32[]: the dtypes differ"],
    [() => k.unary("exp", k.cast(x, "int32")), "dtype: exp is not defined for int32[2, 3]"],
    [() => k.unary("sum" as never, x), 'argument: unary: "sum" is not one of'],
    [() => k.reduce("sum", x, 2), "shape: reduce: axis 2 is out of range for float32[2, 3]"],
    [
      () => k.layout({ kind: "split", axis: 1, sizes: [2, 2] }, x),
      "shape: split: [2, 2] is not axis 1 of float32[2, 3]",
    ],
    [() => k.layout({ kind: "narrow", axis: 1, start: 2, length: 2 }, x), "shape: narrow: 2 elements from 2"],
    [() => k.load(0, { shape: [2], strides: [-1] }, "float32"), "reads before the start of argument 0"],
    [() => k.apply(x, [tk.zeros([5])]), "shape: apply: argument 0 is float32[5], but the kernel loads its element 5"],
    [() => k.apply(x, [tk.arange(6)]), "dtype: apply: argument 0 is int32[6], but the kernel loads float32"],
    [() => k.apply(x, []), "argument: apply: the kernel loads argument 0, but there are 0"],
  ])("refuse %s", async (act, message) => expect(await refusal(act)).toContain(message));
});
