/** Programs that reach each of a GPU's grids, at sizes that leave its tiles, teams and quads ragged. */

import type { Builder } from "../../../src/graph/builder.ts";
import { countOf, elementsOf, fromElements, type TensorData } from "../../../src/graph/data.ts";
import type { DType } from "../../../src/graph/dtype.ts";
import type { Value } from "../../../src/graph/graph.ts";
import type { Combiner } from "../../../src/graph/primitives.ts";
import { attention } from "../../../src/ops/attention.ts";
import { conv } from "../../../src/ops/convolution.ts";
import { softmax } from "../../../src/ops/normalization.ts";
import { digits } from "../../runtime/trial.ts";
import { type Expand, noise } from "../../schedule/plans.ts";

export interface Case {
  readonly expand: Expand;
  readonly inputs: TensorData[];
  /** The axes whose sizes are symbols. */
  readonly symbolic?: number[];
  /** Small whole numbers sum exactly in any order, so most cases need none. */
  readonly tolerance?: number;
  /** The launches of its plan. */
  readonly launches?: number;
}

const tabulate = (dtype: DType, shape: number[], at: (i: number) => number | bigint): TensorData =>
  fromElements(
    dtype,
    shape,
    Array.from({ length: countOf(shape) }, (_, i) => at(i)),
  );

const withElement = (data: TensorData, position: number, value: number): TensorData =>
  fromElements(data.dtype, data.shape, [...elementsOf(data)].with(position, value));

const product = (g: Builder, a: Value, b: Value): Value =>
  g.contract(a, [0, 2], g.conform(b, [a.shape[1], b.shape[1]], String), [2, 1], 2);

const rounding =
  (expand: Expand): Expand =>
  (g, inputs) => {
    g.roundsProducts = true;
    return expand(g, inputs);
  };

const scatter = (fn: Combiner | "replace", dtype: DType): Case => ({
  expand: (g, inputs) => g.emit({ kind: "scatter", axis: 0, fn, operation: "put" }, inputs),
  inputs: [digits(dtype, 41, 3), tabulate("int64", [700, 3], (i) => ((i * 769) % 82) - 41), digits(dtype, 700, 3)],
  launches: fn === "replace" ? 4 : 2,
});

const running = (fn: Combiner, axis: number, x: TensorData): Case => ({
  expand: (g, inputs) => g.emit({ kind: "cumulate", fn, axis }, inputs),
  inputs: [x],
});

export const CASES: Record<string, Case> = {
  "a product with ragged tiles and an epilogue": {
    expand: (g, [a, b, c]) => [g.binary("max", product(g, a, b), c)],
    inputs: [digits("float32", 71, 37), digits("float32", 37, 131), digits("float32", 71, 131)],
    launches: 1,
  },
  "a product large enough for squares of eight": {
    expand: (g, [a, b]) => [product(g, a, b)],
    inputs: [digits("float32", 1300, 9), digits("float32", 9, 1410)],
    symbolic: [0, 1],
    launches: 1,
  },
  "a batch of narrow integer products, stored transposed": {
    expand: (g, [a, b]) => [g.transpose(g.contract(a, [0, 3, 1], b, [0, 2, 3], 3), [2, 0, 1])],
    inputs: [digits("int32", 3, 20, 9), digits("int32", 3, 33, 20)],
    launches: 1,
  },
  "a product whose infinities stay in their own rows": {
    expand: (g, [a, b]) => [product(g, a, b)],
    inputs: [withElement(noise([9, 17]), 9 * 17 - 1, Infinity), noise([17, 9])],
    tolerance: 1e-5,
  },
  "a matrix times a vector, both ways": {
    expand: (g, [a, x]) => [g.contract(a, [0, 1], x, [1], 1), g.contract(a, [1, 0], x, [1], 1)],
    inputs: [digits("float32", 301, 301), digits("float32", 301)],
    launches: 2,
  },
  "a float16 product with elements beyond float16": {
    expand: rounding((g, [a]) => {
      const weights = g.cast(g.constant(digits("float16", 88, 67)), "float32");
      return [g.binary("max", product(g, a, weights), g.full("float32", [71, 67], -9))];
    }),
    inputs: [withElement(withElement(digits("float32", 71, 88), 100, 2 ** 17), 999, -Infinity)],
    launches: 1,
  },
  "a float16 product large enough for the large tiles": {
    expand: (g, [a]) => [product(g, a, g.constant(digits("float16", 24, 1410)))],
    inputs: [digits("float16", 1300, 24)],
  },
  "a product of bytes with a zero point": {
    expand: (g, [a]) => {
      const centered = g.binary("sub", g.cast(a, "int32"), g.full("int32", a.shape, 3));
      return [
        product(g, centered, g.cast(g.constant(tabulate("int8", [80, 85], (i) => ((i * 37) % 256) - 128)), "int32")),
      ];
    },
    inputs: [tabulate("uint8", [37, 80], (i) => (i * i) % 256)],
  },
  "a product of bytes whose terms fill no whole word": {
    expand: (g, inputs) => [product(g, ...(inputs.map((x) => g.cast(x, "int32")) as [Value, Value]))],
    inputs: [tabulate("int8", [37, 75], (i) => ((i * i) % 256) - 128), digits("int8", 75, 44)],
  },
  "one row against weights of 32, 16 and 8 bits": {
    expand: (g, [x]) =>
      (["float32", "float16", "int8"] as const).map((dtype) =>
        product(g, x, g.cast(g.constant(digits(dtype, 320, 21)), "float32")),
      ),
    inputs: [digits("float32", 1, 320)],
    launches: 3,
  },
  "attention with wide heads that share their keys": {
    expand: (g, [q, k, v]) => [attention(g, q, k, v, { causal: true })],
    inputs: [noise([4, 40, 80], 1), noise([2, 40, 80], 2), noise([2, 40, 150], 3)],
    tolerance: 1e-5,
    launches: 1,
  },
  "attention that may round": {
    expand: rounding((g, [q, k, v]) => [attention(g, q, k, v, { causal: true })]),
    inputs: [noise([2, 50, 64], 1), noise([2, 50, 64], 2), noise([2, 50, 64], 3)],
    tolerance: 2e-3,
    launches: 1,
  },
  "one query against a long cache, in grouped heads": {
    expand: (g, [q, k, v]) => [attention(g, q, k, v, {})],
    inputs: [noise([6, 1, 24], 1), noise([2, 333, 24], 2), noise([2, 333, 72], 3)],
    tolerance: 1e-5,
    launches: 2,
  },
  "a padded, strided convolution": {
    expand: (g, [x]) => [
      conv(g, x, g.constant(digits("float32", 10, 5, 3, 3)), {
        strides: [2, 2],
        padding: [
          [1, 1],
          [1, 1],
        ],
      }),
    ],
    inputs: [digits("float32", 2, 5, 13, 18)],
  },
  "causal attention over more keys than shared memory holds": {
    expand: (g, [q, k, v]) => [attention(g, q, k, v, { causal: true })],
    inputs: [noise([2, 70, 6], 1), noise([2, 70, 6], 2), noise([2, 70, 5], 3)],
    symbolic: [1],
    tolerance: 1e-5,
    launches: 1,
  },
  "attention whose first keys, or all, are masked": {
    expand: (g, [q, k, v, mask]) => [attention(g, q, k, v, { mask, scale: 30 })],
    inputs: [
      noise([17, 8], 1),
      noise([40, 8], 2),
      noise([40, 8], 3),
      tabulate("bool", [17, 40], (i) => +(i % 40 > 3 * (i / 40))),
    ],
    tolerance: 1e-4,
    launches: 1,
  },
  "softmax over rows for a thread, a few, and a workgroup": {
    expand: (g, inputs) => inputs.map((x) => softmax(g, x, -1)),
    inputs: [noise([70, 5]), noise([9, 41]), noise([3, 1500])],
    tolerance: 1e-6,
    launches: 3,
  },
  "extremes of rows with NaN and negative numbers": {
    expand: (g, [x]) => (["max", "min"] as const).map((fn) => g.reduce(fn, g.unary("neg", x), [1])),
    inputs: [withElement(noise([3, 700]), 1000, NaN)],
  },
  "sums of columns and of rows in 64 bits": {
    expand: (g, [x]) => [g.reduce("add", x, [0]), g.reduce("max", x, [1])],
    inputs: [tabulate("int64", [150, 45], (i) => BigInt(i % 13) * -(3n ** 30n))],
  },
  "a long row divided by its own sum": {
    expand: (g, [x]) => [g.binary("sub", x, g.broadcast(g.reshape(g.reduce("add", x, [0]), [1]), x.shape))],
    inputs: [digits("int32", 20_001)],
    launches: 2,
  },
  "a running sum of a long row": running("add", 0, digits("int32", 100_003)),
  "running maxima down columns of bytes": running(
    "max",
    0,
    tabulate("int8", [300, 7], (i) => (i * i) % 251),
  ),
  "quads of every width, with a ragged end": {
    expand: (g, [x, y]) => [g.compare("less", g.cast(x, "int64"), y), g.cast(y, "float16"), g.cast(x, "int64")],
    inputs: [digits("int8", 1001), tabulate("int64", [1001], (i) => i % 5)],
    symbolic: [0],
  },
  "quads of gathered rows": {
    expand: (g, [table, rows]) =>
      g.emit({ kind: "gather", axis: 0, operation: "take" }, [table, g.broadcast(rows, [rows.shape[0], 12])]),
    inputs: [digits("float32", 9, 12), tabulate("int32", [1400, 1], (i) => (i % 18) - 9)],
  },
  "more workgroups than one axis of a dispatch holds": {
    expand: (g, [x]) => [g.reduce("add", g.broadcast(x, [x.shape[0], 128]), [1])],
    inputs: [digits("int32", 33_000, 1)],
  },
  "more operands than a shader has bindings": {
    expand: (g, inputs) => [inputs.reduce((sum, x, i) => g.binary(i % 2 ? "add" : "max", sum, x))],
    inputs: Array.from({ length: 20 }, (_, i) => tabulate("float32", [5], (j) => i * j)),
  },
  "the last of many writes wins": scatter("replace", "float32"),
  "the last of many writes wins among bytes": scatter("replace", "uint8"),
  "contended float sums": scatter("add", "float32"),
  "contended maxima of 16-bit integers": scatter("max", "int16"),
  "64-bit sums that carry": {
    ...scatter("add", "int64"),
    inputs: scatter("add", "int64").inputs.with(
      2,
      tabulate("int64", [700, 3], (i) => (-3n) ** BigInt(i % 33)),
    ),
  },
  "64-bit minima, in order": scatter("min", "int64"),
  "a thread's loop of 70,000 trips": {
    ...scatter("max", "int64"),
    inputs: [digits("int64", 2), tabulate("int32", [70_000], (i) => i % 2), tabulate("int64", [70_000], (i) => i)],
  },
};
