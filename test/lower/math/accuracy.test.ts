/** The math functions in ulps, as the compiled devices run them. */

import { describe, expect, test } from "vitest";
import { evaluateOp } from "../../../src/backends/reference/evaluate.ts";
import { elementsOf, fromElements, fromStorage } from "../../../src/graph/data.ts";
import { MATH, type MathFunction } from "../../../src/lower/math/index.ts";
import type { Source } from "../../../src/optimize/specialize.ts";
import { Random } from "../../random.ts";
import { difference, identical, withinUlps } from "../../runtime/compare.ts";
import { INSTRUCTION_SETS } from "../../runtime/targets.ts";
import { expectAgreement, runOnce } from "../../runtime/trial.ts";
import { argumentsFor, vector } from "./arguments.ts";

const binary =
  (fn: "pow" | "rem"): Source["expand"] =>
  (g, [a, b]) => [g.binary(fn, a, g.conform(b, a.shape, String))];

describe.each(["float32", "float64"] as const)("%s", (dtype) => {
  const x = argumentsFor(dtype, 1);

  test.each(Object.keys(MATH) as MathFunction[])("%s", (fn) => {
    const truth = elementsOf(
      evaluateOp({ kind: "unary", fn }, [fromElements("float64", x.shape, elementsOf(x))], new Map())[0],
    );
    // For float64 the truth is only JavaScript's, which may itself be an ulp out.
    const near = withinUlps((fn === "sigmoid" ? 4 : 3) + (dtype === "float64" ? 1 : 0), dtype);
    const [rounded] = evaluateOp({ kind: "unary", fn }, [x], new Map());
    for (const device of INSTRUCTION_SETS) {
      const [actual] = runOnce(device, (g, [input]) => [g.unary(fn, input)], [x]);
      const problem = difference(actual, rounded, (a, b, i) => Object.is(a, b) || near(a, truth[i], i), [x]);
      expect(problem, device).toBeUndefined();
    }
  });

  test("bounded functions reach their bounds exactly, and never pass them", () => {
    const far = vector(
      dtype,
      Array.from({ length: 4001 }, (_, i) => (i - 2000) / 40),
    );
    for (const device of INSTRUCTION_SETS) {
      for (const result of runOnce(
        device,
        (g, [input]) => (["erf", "tanh", "sigmoid"] as const).map((fn) => g.unary(fn, input)),
        [far],
      )) {
        const values = Array.from(elementsOf(result) as Float64Array);
        expect([Math.max(...values.map(Math.abs)), values[4000]], device).toEqual([1, 1]);
      }
    }
  });

  test("pow is close up to overflow, and exact where it can be", () => {
    const random = new Random(2);
    const reach = dtype === "float32" ? 105 : 750;
    const bases = Array.from(elementsOf(x) as Float64Array, Math.abs).slice(0, 4000);
    const exponents = bases.map((base) => random.real(-reach, reach) / Math.log(base));
    expectAgreement("pow", binary("pow"), [[vector(dtype, bases), vector(dtype, exponents)]], withinUlps(2, dtype));

    const cases = [-10, -3, 2, 5, 7, 10, 0.5].flatMap((base) =>
      [1, 2, 3, 4, 5, 6, 7].map((n) => [
        base,
        n,
        Array(n)
          .fill(base)
          .reduce((a, b) => a * b),
      ]),
    );
    const [a, b, powers] = [0, 1, 2].map((i) =>
      vector(
        dtype,
        [...cases, [49, 0.5, 7], [4, -1.5, 0.125]].map((row) => row[i]),
      ),
    );
    for (const device of INSTRUCTION_SETS) {
      expect(difference(runOnce(device, binary("pow"), [a, b])[0], powers, identical, [a, b]), device).toBeUndefined();
    }
  });

  test("the remainder is exact", () => {
    expectAgreement("rem", binary("rem"), [[x, argumentsFor(dtype, 3)]], identical);
  });
});

describe.each(["float16", "bfloat16"] as const)("%s", (dtype) => {
  const every = fromStorage(
    dtype,
    [2 ** 16],
    Uint16Array.from({ length: 2 ** 16 }, (_, bits) => bits),
  );

  test("every value widens", () => {
    expectAgreement("widen", (g, [x]) => [g.cast(x, "float32")], [[every]], identical);
  });

  test("every tie, and the float32 on each side of it, narrows to nearest even", () => {
    const values = elementsOf(every) as Float32Array;
    const ties = new Uint32Array(values.map((value, i) => (value + values[i + 1]) / 2).buffer);
    const calls = [-1, 0, 1].map((step) => [
      fromStorage(
        "float32",
        every.shape,
        ties.map((bits) => bits + step),
      ),
    ]);
    expectAgreement("narrow", (g, [x]) => [g.cast(x, dtype)], calls, identical);
  });
});
