/** Each rewrite rule applies where it should, stays away where it would be wrong, and keeps the graph's meaning. */

import { describe, expect, test } from "vitest";
import { interpret } from "../../src/backends/reference/interpret.ts";
import type { Builder } from "../../src/graph/builder.ts";
import { countOf, fromElements, type TensorData } from "../../src/graph/data.ts";
import type { DType } from "../../src/graph/dtype.ts";
import type { Graph, Value } from "../../src/graph/graph.ts";
import { verifyGraph } from "../../src/graph/verify.ts";
import * as ops from "../../src/ops/index.ts";
import { optimize, RULES } from "../../src/optimize/optimize.ts";
import { difference, identical, withinUlps } from "../runtime/compare.ts";
import { graphOf, noise, weights } from "../schedule/plans.ts";

interface Case {
  readonly when: string;
  readonly build: (g: Builder, x: Value) => Value | Value[];
  /** The primitives that depend on the input afterward. */
  readonly leaves: string;
  readonly input?: TensorData;
  /** By default the results have the same bits. */
  readonly ulps?: number;
}

const SPECIAL = fromElements("float32", [2, 5], [0, -0, 1, -3, 0.1, 1e-42, 3e38, Infinity, -Infinity, Number.NaN]);
const MATRIX = noise([3, 4]);
const counting = (dtype: DType, shape: number[], step = 37) =>
  fromElements(
    dtype,
    shape,
    Array.from({ length: countOf(shape) }, (_, i) => (i * step) % 251),
  );
const BYTES = counting("uint8", [3, 4]);

const WEIGHTS = noise([4, 5], 2);
const layer = (g: Builder, x: Value) => ops.matmul(g, x, g.constant(WEIGHTS));
const biased = (g: Builder, x: Value) => ops.add(g, layer(g, x), weights(g, [5], 3));
const pow = (exponent: number) => (g: Builder, x: Value) => ops.binary(g, "pow", x, exponent);
const padded = (g: Builder, x: Value, value: number) =>
  g.emit({ kind: "pad", before: [1, 0], after: [2, 3], value }, [x])[0];
const takeColumns = (count: number, index: number) => (g: Builder, x: Value) =>
  ops.indexSelect(g, x, 1, g.full("int32", [count], index));
const wide = (g: Builder, x: Value) => g.cast(x, "int32");
const quantized = (zeroShape: number[]) => (g: Builder, x: Value) => {
  const [stored, zero] = [counting("uint8", [4, 1100]), counting("uint8", zeroShape, 7)].map((data) =>
    wide(g, g.constant(data)),
  );
  return ops.matmul(g, x, ops.sub(g, stored, zero));
};

const IMAGE = counting("uint8", [1, 2, 6]);
const convolved = (zero: number, padded: boolean) => (g: Builder, x: Value) =>
  ops.conv(
    g,
    ops.sub(g, wide(g, x), zero),
    g.constant(counting("int32", [4, 2, 3])),
    padded ? { padding: "same" } : {},
  );

const bitcast = (g, x, dtype) => g.emit({ kind: "bitcast", dtype }, [x])[0];

const CASES: Record<string, Case[]> = {
  "a reshaped constant shares its bytes": [
    {
      when: "so it can be a scale",
      build: (g, x) => ops.mul(g, layer(g, x), g.reshape(weights(g, [5, 1]), [1, 5])),
      input: MATRIX,
      leaves: "contract",
      ulps: 4,
    },
  ],
  "a layout of one repeated value repeats it": [
    {
      when: "a 1 is behind a transpose",
      build: (g, x) => g.binary("mul", x, g.transpose(g.full("float32", [5, 2], 1), [1, 0])),
      leaves: "",
    },
  ],
  "small constants are evaluated": [
    { when: "they make a 1", build: (g, x) => ops.mul(g, x, g.unary("exp", g.full("float32", [], 0))), leaves: "" },
  ],
  "a layout that changes nothing goes": [
    { when: "a slice is whole", build: (g, x) => g.slice(x, [0, 0], x.shape), leaves: "" },
    { when: "not when it flips", build: (g, x) => g.slice(x, [0, 4], x.shape, [1, -1]), leaves: "slice" },
    {
      when: "a pad adds nothing",
      build: (g, x) => g.emit({ kind: "pad", before: [0, 0], after: [0, 0], value: 1 }, [x])[0],
      leaves: "",
    },
  ],
  "two reshapes or broadcasts are one": [
    { when: "they differ", build: (g, x) => g.reshape(g.reshape(x, [10]), [5, 2]), leaves: "reshape" },
    { when: "they cancel", build: (g, x) => g.reshape(g.reshape(x, [10]), [2, 5]), leaves: "" },
  ],
  "a bitcast and its inverse cancel": [
    { when: "they meet", build: (g, x) => bitcast(g, bitcast(g, x, "int32"), "float32"), leaves: "" },
    {
      when: "not into a third dtype",
      build: (g, x) => bitcast(g, bitcast(g, x, "int32"), "uint32"),
      leaves: "bitcast bitcast",
    },
  ],
  "two pads with one value are one": [
    { when: "both are zero", build: (g, x) => padded(g, padded(g, x, 0), 0), leaves: "pad" },
    { when: "not if one is -0", build: (g, x) => padded(g, padded(g, x, -0), 0), leaves: "pad pad" },
  ],
  "two transposes are one": [
    {
      when: "they do not commute",
      build: (g, x) => g.transpose(g.transpose(x, [1, 0, 2]), [0, 2, 1]),
      input: noise([3, 3, 3]),
      leaves: "transpose",
    },
    {
      when: "they cancel",
      build: (g, x) => g.transpose(g.transpose(x, [1, 2, 0]), [2, 0, 1]),
      input: noise([2, 3, 4]),
      leaves: "",
    },
  ],
  "gathering at one known place is slicing": [
    { when: "it counts from the start", build: takeColumns(1, 4), leaves: "slice" },
    { when: "it counts from the end", build: takeColumns(1, -5), leaves: "slice" },
    { when: "the place is taken twice", build: takeColumns(2, 4), leaves: "gather" },
  ],
  "an empty part adds nothing to a concatenation": [
    {
      when: "one part is left",
      build: (g, x) => g.emit({ kind: "concat", axis: 0 }, [g.full("float32", [0, 5], 1), x])[0],
      leaves: "",
    },
  ],
  "what is repeated is computed once": [
    {
      when: "all operands repeat",
      build: (g, x) => g.unary("neg", g.broadcast(x, [3, 4])),
      input: noise([1, 4]),
      leaves: "neg broadcast",
    },
    {
      when: "not when one varies",
      build: (g, x) => g.binary("sub", g.broadcast(x, [3, 4]), weights(g, [3, 4])),
      input: noise([1, 4]),
      leaves: "broadcast sub",
    },
  ],
  "a constant goes on the right": [
    { when: "a product commutes", build: (g, x) => ops.mul(g, 1, x), leaves: "" },
    { when: "not in a difference", build: (g, x) => ops.sub(g, 0, x), leaves: "sub" },
  ],
  "an identity does nothing": [
    { when: "-0 is added", build: (g, x) => ops.div(g, ops.sub(g, ops.add(g, x, -0), 0), 1), leaves: "" },
    { when: "not when 0 is added to a float", build: (g, x) => ops.add(g, x, 0), leaves: "add" },
    { when: "not when -0 is subtracted", build: (g, x) => ops.sub(g, x, -0), leaves: "sub" },
    { when: "not in a product with 0", build: (g, x) => ops.mul(g, x, 0), leaves: "mul" },
    { when: "0 is added to an integer", build: (g, x) => ops.add(g, x, 0), input: BYTES, leaves: "" },
  ],
  "a select on a constant has chosen": [
    { when: "it is true", build: (g, x) => g.select(g.full("bool", x.shape, 1), x, g.unary("neg", x)), leaves: "" },
    { when: "it is false", build: (g, x) => g.select(g.full("bool", x.shape, 0), x, g.unary("neg", x)), leaves: "neg" },
  ],
  "a small power is a product": [
    { when: "it is 2", build: pow(2), leaves: "mul" },
    { when: "it is 3", build: pow(3), leaves: "mul mul", ulps: 1 },
    { when: "it is -1", build: pow(-1), leaves: "div" },
    { when: "it is 1/2", build: pow(0.5), leaves: "equal sqrt abs select" },
    { when: "it is -1/2", build: pow(-0.5), leaves: "equal sqrt abs select div", ulps: 1 },
    { when: "not when 16 bits would round twice", build: pow(3), input: counting("float16", [9]), leaves: "pow" },
  ],
  "dividing by a power of two is an exact product": [
    { when: "it is -8", build: (g, x) => ops.div(g, x, -8), leaves: "mul" },
    { when: "not by 3", build: (g, x) => ops.div(g, x, 3), leaves: "div" },
    { when: "not when the reciprocal overflows", build: (g, x) => ops.div(g, x, 2 ** -140), leaves: "div" },
    { when: "not for integers", build: (g, x) => ops.div(g, x, 2), input: BYTES, leaves: "div" },
  ],
  "a quotient that is scaled is one product": [
    { when: "the factor is a fraction", build: (g, x) => ops.mul(g, ops.div(g, x, 6), 0.7), leaves: "mul", ulps: 2 },
    {
      when: "not when whole numbers came out exact",
      build: (g, x) => ops.mul(g, ops.div(g, x, 6), 5),
      leaves: "div mul",
    },
    {
      when: "not when the quotient overflows",
      build: (g, x) => ops.mul(g, ops.div(g, x, 0.3), 0.1),
      leaves: "div mul",
    },
    {
      when: "not when the quotient is needed",
      build: (g, x) => [ops.mul(g, ops.div(g, x, 6), 0.7), ops.div(g, x, 6)],
      leaves: "div mul",
    },
  ],
  "a scale goes into the weights": [
    {
      when: "it varies by column",
      build: (g, x) => ops.mul(g, layer(g, x), weights(g, [5])),
      input: MATRIX,
      leaves: "contract",
      ulps: 4,
    },
    {
      when: "a bias is between",
      build: (g, x) => ops.mul(g, biased(g, x), 3),
      input: MATRIX,
      leaves: "contract add",
      ulps: 4,
    },
    {
      when: "not when it varies by row",
      build: (g, x) => ops.mul(g, layer(g, x), weights(g, [3, 1])),
      input: MATRIX,
      leaves: "contract mul",
    },
    {
      when: "not when weights would underflow",
      build: (g, x) => ops.mul(g, layer(g, x), 1e-42),
      input: MATRIX,
      leaves: "contract mul",
    },
    {
      when: "not when the product is needed",
      build: (g, x) => [ops.mul(g, layer(g, x), 3), layer(g, x)],
      input: MATRIX,
      leaves: "contract mul",
    },
    {
      when: "not without weights",
      build: (g, x) => ops.mul(g, g.contract(x, [0, 2], x, [1, 2], 2), 3),
      input: MATRIX,
      leaves: "contract mul",
    },
  ],
  "a shift goes into the bias": [
    {
      when: "there is one",
      build: (g, x) => ops.add(g, biased(g, x), 3),
      input: MATRIX,
      leaves: "contract add",
      ulps: 2,
    },
    {
      when: "it is subtracted",
      build: (g, x) => ops.sub(g, biased(g, x), 0.25),
      input: MATRIX,
      leaves: "contract add",
      ulps: 2,
    },
    {
      when: "there is none yet",
      build: (g, x) => ops.mul(g, ops.sub(g, layer(g, x), 0.25), 3),
      input: MATRIX,
      leaves: "contract add",
      ulps: 4,
    },
    {
      when: "not in plain arithmetic, where it may be a way to round",
      build: (g, x) => ops.add(g, ops.add(g, x, 2 ** 23), -(2 ** 23)),
      leaves: "add add",
    },
  ],
  "a narrow contraction sums in 32 bits": [
    {
      when: "integers wrap",
      build: (g, x) => g.contract(x, [0, 2], x, [1, 2], 2),
      input: counting("int16", [3, 40]),
      leaves: "cast contract cast",
    },
    {
      when: "it is of halves",
      build: (g, x) => g.contract(x, [0, 2], x, [1, 2], 2),
      input: counting("bfloat16", [3, 4]),
      leaves: "cast contract cast",
    },
  ],
  "a zero point leaves the sum": [
    {
      when: "it varies by column",
      build: quantized([1100]),
      input: counting("int32", [3, 4]),
      leaves: "contract add reshape broadcast mul sub",
    },
    {
      when: "not when it varies along the sum",
      build: quantized([4, 1]),
      input: counting("int32", [3, 4]),
      leaves: "contract",
    },
    { when: "it is the activations'", build: convolved(200, false), input: IMAGE, leaves: "cast window contract sub" },
  ],
  "padded quantised activations are stored in 16 bits": [
    {
      when: "they are centred bytes",
      build: convolved(200, true),
      input: IMAGE,
      leaves: "cast sub cast pad window cast contract",
    },
    {
      when: "not when they may not fit",
      build: convolved(40_000, true),
      input: IMAGE,
      leaves: "cast sub pad window contract",
    },
  ],
  "of two scaled operands, the left takes both scales": [
    {
      when: "both are fractions",
      build: (g, x) => ops.matmul(g, ops.mul(g, x, 0.3), ops.mul(g, g.transpose(x, [1, 0]), 0.3)),
      input: noise([4, 6]),
      leaves: "transpose mul contract",
      ulps: 4,
    },
    {
      when: "not when one could overflow",
      build: (g, x) => ops.matmul(g, ops.mul(g, x, 0.3), ops.mul(g, g.transpose(x, [1, 0]), 3)),
      input: noise([4, 6]),
      leaves: "mul transpose mul contract",
    },
  ],
  "a softmax is normalised after the product that follows it": [
    {
      when: "it is along the sum",
      build: (g, x) => layer(g, ops.softmax(g, x, 1)),
      input: MATRIX,
      leaves: "max reshape broadcast sub exp add reshape div contract broadcast mul",
      ulps: 4,
    },
    {
      when: "not when it is across the sum",
      build: (g, x) => layer(g, ops.softmax(g, x, 0)),
      input: MATRIX,
      leaves: "max reshape broadcast sub exp add reshape div broadcast mul contract",
    },
  ],
  "a running total of 16-bit floats is kept in float32": [
    {
      when: "it is a sum",
      build: (g, x) => ops.cumulate(g, "add", x, 0),
      input: counting("bfloat16", [40]),
      leaves: "cast add cast",
    },
    {
      when: "not a maximum, which is exact",
      build: (g, x) => ops.cumulate(g, "max", x, 0),
      input: counting("bfloat16", [40]),
      leaves: "max",
    },
  ],
  "a reduction of nothing is its identity": [
    { when: "a reduced axis is empty", build: (g, x) => g.reduce("max", x, [1]), input: noise([3, 0]), leaves: "" },
  ],
  "a reduction over a plane goes by rows": [
    { when: "it is large", build: (g, x) => g.reduce("max", x, [0, 2]), input: noise([70, 2, 70]), leaves: "max max" },
    { when: "not when it is small", build: (g, x) => g.reduce("max", x, [0, 1]), input: MATRIX, leaves: "max" },
    {
      when: "not when 16 bits would round twice",
      build: (g, x) => g.reduce("add", x, [0, 1]),
      input: counting("bfloat16", [70, 70]),
      leaves: "add",
    },
  ],
  "a lone long row goes by blocks": [
    {
      when: "it has a ragged end",
      build: (g, x) => g.reduce("add", x, [0]),
      input: counting("int32", [70_001]),
      leaves: "slice reshape slice add add add add",
    },
    { when: "not when it is short", build: (g, x) => g.reduce("add", x, [0]), input: noise([100]), leaves: "add" },
  ],
};

function variablePart({ inputs, nodes }: Graph): string {
  const varying = new Set(inputs);
  const names = nodes.flatMap(({ op, inputs, outputs }) => {
    if (!inputs.some((input) => varying.has(input))) return [];
    for (const output of outputs) varying.add(output);
    return "fn" in op ? op.fn : op.kind;
  });
  return names.join(" ");
}

describe.each(Object.entries(CASES))("%s", (_, cases) => {
  test.each(cases)("$when", ({ build, leaves, input = SPECIAL, ulps }) => {
    const graph = graphOf((g, [x]) => [build(g, x)].flat(), [input]);
    const optimized = optimize(graph);
    verifyGraph(optimized);
    expect(variablePart(optimized)).toBe(leaves);
    const [before, after] = [graph, optimized].map((each) => interpret(each, [input], new Map()));
    const agree = ulps ? withinUlps(ulps, input.dtype) : identical;
    expect(after.flatMap((result, i) => difference(result, before[i], agree) ?? [])).toEqual([]);
  });
});

test("every rule has cases", () => {
  expect(Object.keys(CASES).sort()).toEqual(RULES.map(({ name }) => name).sort());
});

const kindsOf = (build: Case["build"]): string[] =>
  optimize(graphOf((g, [x]) => [build(g, x)].flat(), [MATRIX])).nodes.map(({ op }) => op.kind);

test("a large constant is reshaped in place, and computed by generated code", () => {
  const data = noise([100, 100]);
  const [{ op }, ...rest] = optimize(graphOf((g) => [g.unary("exp", g.reshape(g.constant(data), [10_000]))], [])).nodes;
  expect(op.kind === "constant" && op.data.bytes).toBe(data.bytes);
  expect(rest.map(({ op }) => op.kind)).toEqual(["unary"]);
});

test("a constant index out of range is left for the run to report", () => {
  const take = (index: number) => (g: Builder) => ops.indexSelect(g, weights(g, [3]), 0, g.full("int32", [1], index));
  expect(kindsOf(take(2))).toEqual(["constant"]);
  expect(kindsOf(take(3))).toContain("gather");
  for (const index of [4, -5]) expect(kindsOf(takeColumns(1, index))).toContain("gather");
});

test("a branch on a constant is its arm", () => {
  const kinds = kindsOf((g, x) => [
    ...g.branch(
      ops.less(g, g.full("int32", [], 2), 1),
      () => [layer(g, x)],
      () => [g.unary("neg", x)],
    ),
  ]);
  expect(kinds).toEqual(["unary"]);
});
