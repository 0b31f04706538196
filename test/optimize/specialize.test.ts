import { expect, test } from "vitest";
import { atLeast } from "../../src/graph/condition.ts";
import { fromElements, zeros } from "../../src/graph/data.ts";
import { formatType } from "../../src/graph/graph.ts";
import { admit } from "../../src/image/guards.ts";
import { type Source, specialize } from "../../src/optimize/specialize.ts";

const floats = (...shapes: number[][]) => shapes.map((shape) => zeros("float32", shape));
const integers = (...values: number[]) => [fromElements("int64", [values.length], values)];
const source = (expand: Source["expand"], declared: Source["declared"] = []): Source => ({ declared, expand });

test("free axes become symbols, and fixed axes and sizes below 2 stay", () => {
  const { graph, guards } = specialize(
    source((_, inputs) => inputs, [["batch", "length", 4]]),
    floats([1, 7, 4]),
  );
  expect(formatType(graph.outputs[0])).toBe("float32[1, length, 4]");
  expect(admit(guards, floats([1, 9, 4]))).toEqual(new Map([["length", 9]]));
  for (const shape of [
    [2, 9, 4],
    [1, 1, 4],
    [1, 9, 5],
    [9, 4],
  ])
    expect(admit(guards, floats(shape))).toBeUndefined();
  expect(admit(guards, [zeros("int32", [1, 9, 4])])).toBeUndefined();
});

test("a decision is a guard, whichever way it went", () => {
  const long = source((g, [x]) => [g.facts.decide(atLeast(x.shape[0], 10)) ? g.unary("neg", x) : x]);
  const admitted = (first: number) =>
    [2, 9, 10, 50].filter((length) => admit(specialize(long, floats([first])).guards, floats([length])));
  expect(admitted(5)).toEqual([2, 9]);
  expect(admitted(20)).toEqual([10, 50]);
});

test("sizes that must be equal end as one symbol", () => {
  const add = source((g, [a, b]) => [
    g.binary(
      "add",
      a,
      g.conform(b, a.shape, () => "lengths differ"),
    ),
  ]);
  const { graph, guards } = specialize(add, floats([3], [3]));
  expect(formatType(graph.inputs[0])).toBe(formatType(graph.inputs[1]));
  expect(admit(guards, floats([8], [8]))).toBeDefined();
  expect(admit(guards, floats([8], [9]))).toBeUndefined();
  expect(() => specialize(add, floats([3], [4]))).toThrow("lengths differ");
});

test("an integer input that is used as a size is a symbol, or the opposite of one", () => {
  const ramp = source((g, [x]) => [g.size(g.facts.inputSizes(x)?.[0] ?? 0, "int32")]);
  const [free, negated] = [5, -1].map((value) => specialize(ramp, integers(value)).guards);
  expect([0, 70, -1].map((value) => admit(free, integers(value)) !== undefined)).toEqual([true, true, false]);
  expect([-1, -2, 5].map((value) => admit(negated, integers(value)) !== undefined)).toEqual([true, true, false]);
});
