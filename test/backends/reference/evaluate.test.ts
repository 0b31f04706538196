import { describe, expect, test } from "vitest";
import { erf } from "../../../src/backends/reference/erf.ts";
import { evaluateOp } from "../../../src/backends/reference/evaluate.ts";
import { atLeast } from "../../../src/graph/condition.ts";
import { countOf, elementsOf, fromElements, type Scalar, type TensorData } from "../../../src/graph/data.ts";
import type { DType } from "../../../src/graph/dtype.ts";
import type { Op, PlainKind } from "../../../src/graph/primitives.ts";
import * as sz from "../../../src/graph/size.ts";

const vector = (dtype: DType, values: readonly Scalar[]) => fromElements(dtype, [values.length], values);
const counting = (...shape: number[]) => fromElements("int32", shape, [...Array(countOf(shape)).keys()]);
const n = sz.symbol("n");

/** The result, with n = 3. */
function evaluate(op: Op<PlainKind>, ...inputs: TensorData[]) {
  const [result] = evaluateOp(op, inputs, new Map([["n", 3]]));
  return { shape: result?.shape, values: result && [...elementsOf(result)] };
}

const [INT64_MIN, INT64_MAX, UINT64_MAX] = [-(2n ** 63n), 2n ** 63n - 1n, 2n ** 64n - 1n];

describe("elementwise", () => {
  test.each([
    ["round", "float32", [0.5, 1.5, 2.5, -0.5, -1.5, -2.5, -0.2, 2.6], [0, 2, 2, -0, -2, -2, -0, 3]],
    ["round", "float64", [0.49999999999999994, 2 ** 52 + 1, NaN], [0, 2 ** 52 + 1, NaN]],
    ["neg", "float16", [0, -Infinity], [-0, Infinity]],
    ["neg", "uint8", [0, 1], [0, 255]],
    ["abs", "int8", [-128, -3], [-128, 3]],
    ["abs", "int64", [INT64_MIN, -3n], [INT64_MIN, 3n]],
    ["not", "bool", [0, 1], [1, 0]],
    ["not", "uint32", [0, 2 ** 32 - 2], [2 ** 32 - 1, 1]],
    ["sigmoid", "float64", [0, -745, 800, -Infinity], [0.5, 5e-324, 1, 0]],
  ] as const)("%s of %s", (fn, dtype, x, expected) => {
    expect(evaluate({ kind: "unary", fn }, vector(dtype, x)).values).toEqual(expected);
  });

  test.each([
    ["add", "uint8", [200], [100], [44]],
    ["add", "float16", [2048, 2048, 65504], [1, 3, 16], [2048, 2052, Infinity]],
    ["mul", "uint32", [2 ** 32 - 1], [2 ** 32 - 3], [3]],
    ["mul", "int64", [INT64_MAX], [2n], [-2n]],
    ["div", "int32", [7, -7, 5, -(2 ** 31)], [2, 2, 0, -1], [3, -3, 0, -(2 ** 31)]],
    ["div", "uint64", [UINT64_MAX], [2n], [INT64_MAX]],
    ["rem", "int16", [7, -7, 5], [-2, 2, 0], [1, -1, 0]],
    ["rem", "float64", [-5.5, -4, 1, 1], [2, 2, 0, Infinity], [-1.5, -0, NaN, 1]],
    ["pow", "int32", [2, -1, -1, 1, 0, 0, 3], [-1, -3, -2, -5, 0, -1, 21], [0, -1, 1, 1, 1, 0, 1870418611]],
    ["pow", "float32", [1, -1, NaN, -8, -2], [NaN, Infinity, 0, 0.5, 3], [1, 1, 1, NaN, -8]],
    ["max", "float32", [NaN, 1, 1], [1, NaN, 2], [NaN, NaN, 2]],
    ["min", "uint64", [UINT64_MAX], [1n], [1n]],
    ["xor", "bool", [0, 1, 1], [1, 0, 1], [1, 1, 0]],
    ["shiftLeft", "int8", [1, 1, 1], [7, 8, -1], [-128, 0, 0]],
    ["shiftRight", "int32", [-8, -8, 8], [1, 32, -1], [-4, -1, 0]],
    ["shiftRight", "uint64", [UINT64_MAX, UINT64_MAX], [63n, 64n], [1n, 0n]],
  ] as const)("%s of %s", (fn, dtype, a, b, expected) => {
    expect(evaluate({ kind: "binary", fn }, vector(dtype, a), vector(dtype, b)).values).toEqual(expected);
  });

  test.each([
    ["equal", [0, 1, 0]],
    ["notEqual", [1, 0, 1]],
    ["less", [0, 0, 1]],
    ["lessEqual", [0, 1, 1]],
  ] as const)("%s", (fn, expected) => {
    const [a, b] = [vector("float32", [NaN, -0, 1]), vector("float32", [NaN, 0, 2])];
    expect(evaluate({ kind: "compare", fn }, a, b).values).toEqual(expected);
  });

  test.each([
    ["float32", "int8", [1.9, -1.9, 300, -Infinity, NaN], [1, -1, 127, -128, 0]],
    ["float64", "uint64", [-1, 2 ** 64, 2 ** 63, NaN], [0n, UINT64_MAX, 2n ** 63n, 0n]],
    ["float32", "bool", [-0, NaN, 0.1], [0, 1, 1]],
    ["int64", "int16", [2n ** 60n + 65535n], [-1]],
    ["int8", "uint64", [-1], [UINT64_MAX]],
    // By way of a double, the first would be a tie and round down.
    ["int64", "float32", [2n ** 60n + 2n ** 36n + 1n, 2n ** 60n + 2n ** 36n], [2 ** 60 + 2 ** 37, 2 ** 60]],
    // By way of float32, this is a tie.
    ["float64", "float16", [2049.00001], [2048]],
  ] as const)("cast from %s to %s", (from, dtype, x, expected) => {
    expect(evaluate({ kind: "cast", dtype }, vector(from, x)).values).toEqual(expected);
  });

  test("select and bitcast", () => {
    const choices = [vector("int64", [1n, 2n]), vector("int64", [3n, 4n])];
    expect(evaluate({ kind: "select" }, vector("bool", [1, 0]), ...choices).values).toEqual([1n, 4n]);
    expect(evaluate({ kind: "bitcast", dtype: "uint32" }, vector("float32", [1])).values).toEqual([0x3f800000]);
  });

  // The expected values are mpmath's.
  test.each([
    [1e-300, 1.1283791670955126e-300],
    [0.3, 0.3286267594591274],
    [-0.99, -0.8385080695553698],
    [1, 0.8427007929497149],
    [3, 0.9999779095030014],
    [7, 1],
  ])("erf(%d)", (x, expected) => {
    expect(Math.abs(erf(x) / expected - 1)).toBeLessThanOrEqual(2 ** -52);
  });
});

describe("reductions", () => {
  test("reduce removes its axes", () => {
    const result = evaluate({ kind: "reduce", fn: "add", axes: [0, 2] }, counting(2, 2, 2));
    expect(result).toEqual({ shape: [2], values: [10, 18] });
  });

  test.each([
    ["max", "float32", -Infinity],
    ["min", "int8", 127],
    ["mul", "uint64", 1n],
    ["min", "bool", 1],
  ] as const)("an empty %s of %s", (fn, dtype, identity) => {
    expect(evaluate({ kind: "reduce", fn, axes: [0] }, vector(dtype, [])).values).toEqual([identity]);
  });

  test("a float sum rounds once", () => {
    const x = vector("float32", [2 ** 24, 1, 1]);
    expect(evaluate({ kind: "reduce", fn: "add", axes: [0] }, x).values).toEqual([2 ** 24 + 2]);
  });

  test("cumulate", () => {
    expect(evaluate({ kind: "cumulate", fn: "add", axis: 0 }, counting(3, 2)).values).toEqual([0, 1, 2, 4, 6, 9]);
    expect(evaluate({ kind: "cumulate", fn: "add", axis: 1 }, counting(2, 3)).values).toEqual([0, 1, 3, 3, 7, 12]);
  });

  test.each([
    ["a matrix product", [0, 2], [2, 1], 2, [2, 2], [19, 22, 43, 50]],
    ["its transpose", [1, 2], [2, 0], 2, [2, 2], [19, 43, 22, 50]],
    ["a batch of dot products", [0, 1], [0, 1], 1, [2], [17, 53]],
    ["a trace", [0, 1], [1, 0], 0, [], [69]],
  ] as const)("contract as %s", (_, left, right, rank, shape, values) => {
    for (const dtype of ["float32", "int32"] as const) {
      const [a, b] = [fromElements(dtype, [2, 2], [1, 2, 3, 4]), fromElements(dtype, [2, 2], [5, 6, 7, 8])];
      expect(evaluate({ kind: "contract", left, right, rank }, a, b)).toEqual({ shape, values });
    }
  });
});

describe("layout", () => {
  const cases: [Op<PlainKind>, TensorData[], number[], Scalar[]][] = [
    [{ kind: "iota", dtype: "int64", length: n }, [], [3], [0n, 1n, 2n]],
    [{ kind: "sizes", dtype: "float32", shape: [2], values: [sz.mul(n, n), -1] }, [], [2], [9, -1]],
    [{ kind: "broadcast", shape: [2, n] }, [counting(2, 1)], [2, 3], [0, 0, 0, 1, 1, 1]],
    [{ kind: "reshape", shape: [n, 1] }, [counting(3)], [3, 1], [0, 1, 2]],
    [{ kind: "transpose", axes: [2, 0, 1] }, [counting(1, 2, 3)], [3, 1, 2], [0, 3, 1, 4, 2, 5]],
    [{ kind: "slice", starts: [1, n], steps: [1, -2], shape: [2, 2] }, [counting(3, 4)], [2, 2], [7, 5, 11, 9]],
    [{ kind: "window", axis: 0, count: 2, taps: 2, stride: 2, dilation: 3 }, [counting(6, 1)], [2, 1, 2], [0, 3, 2, 5]],
    [{ kind: "pad", before: [1, 0], after: [0, 1], value: 9 }, [counting(1, 2)], [2, 3], [9, 9, 9, 0, 1, 9]],
    [{ kind: "concat", axis: 1 }, [counting(2, 1), counting(2, 0), counting(2, 2)], [2, 3], [0, 0, 1, 1, 2, 3]],
    [{ kind: "extent" }, [fromElements("int8", [], [2])], [2], [0, 1]],
    [{ kind: "extent" }, [fromElements("int64", [], [-2n])], [0], []],
  ];
  test.each(cases)("$kind", (op, inputs, shape, values) => {
    expect(evaluate(op, ...inputs)).toEqual({ shape, values });
  });

  test("unaligned bytes are read where they lie", () => {
    const bytes = new Uint8Array([0, 1, 0, 0, 0, 2, 0, 0, 0]).subarray(1);
    expect(evaluate({ kind: "unary", fn: "neg" }, { dtype: "int32", shape: [2], bytes }).values).toEqual([-1, -2]);
  });
});

describe("indexing", () => {
  const gather = { kind: "gather", axis: 1, operation: "take" } as const;

  test("gather counts negative indices from the end", () => {
    expect(evaluate(gather, counting(2, 3), fromElements("int64", [2, 2], [2, -3, -1, 1])).values).toEqual([
      2, 0, 5, 4,
    ]);
  });

  test.each([3n, -4n, INT64_MAX])("gather refuses index %d", (index) => {
    const message = `take: index ${index} is out of range for an axis of size 3`;
    expect(() => evaluate(gather, counting(1, 3), fromElements("int64", [1, 1], [index]))).toThrow(message);
  });

  test.each([
    ["replace", [0, 7, 6]],
    ["add", [0, 16, 8]],
    ["max", [0, 8, 6]],
  ] as const)("scatter with %s and a repeated index", (fn, expected) => {
    const [x, indices, updates] = [counting(3), vector("int8", [1, -1, 1]), vector("int32", [8, 6, 7])];
    expect(evaluate({ kind: "scatter", axis: 0, fn, operation: "put" }, x, indices, updates).values).toEqual(expected);
    expect(x).toEqual(counting(3));
  });

  test.each([
    [false, [3, 0, 2, 1]],
    [true, [1, 0, 2, 3]],
  ])("argsort is stable and puts NaN above all (descending: %s)", (descending, expected) => {
    const x = vector("float32", [2, NaN, 2, -1]);
    expect(evaluate({ kind: "routine", routine: { name: "argsort", descending } }, x).values).toEqual(expected);
  });
});

test("a check fails with its own message", () => {
  const check = (least: number) => evaluate({ kind: "check", condition: atLeast(n, least), message: "too short" });
  expect(check(3).shape).toBeUndefined();
  expect(() => check(4)).toThrow(
    expect.objectContaining({ code: "shape", message: "too short (sizes in this run: 3)" }),
  );
});
