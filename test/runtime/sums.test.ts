/** Long sums of floats. Their terms are all alike, so rounding errors pile up soonest, and the exact sum is known. */

import { describe, expect, test } from "vitest";
import {
  countOf,
  elementsOf,
  fetchDataSync,
  fromElements,
  fromStorage,
  type TensorData,
} from "../../src/graph/data.ts";
import { softmax } from "../../src/ops/normalization.ts";
import { variance } from "../../src/ops/reductions.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { HAS_FLOAT64, isGpu } from "../devices.ts";
import { within } from "./compare.ts";
import { INSTRUCTION_SETS, openTarget } from "./targets.ts";
import { compile, digits, expectAgreement, runOnce } from "./trial.ts";

const TERM = Math.fround(0.1);
const tenths = (...shape: number[]): TensorData =>
  fromStorage("float32", shape, new Float32Array(countOf(shape)).fill(TERM));
const indices = (length: number, at: (i: number) => number): TensorData =>
  fromStorage(
    "int32",
    [length],
    Int32Array.from({ length }, (_, i) => at(i)),
  );

function worstError(result: TensorData, exact: (position: number) => number): number {
  let worst = 0;
  for (const [i, x] of elementsOf(result).entries())
    worst = Math.max(worst, Math.abs(Number(x) - exact(i)) / (exact(i) || 1));
  return worst;
}

const cumulate = (g, x, axis) => g.emit({ kind: "cumulate", fn: "add", axis }, [x])[0];

/** Adds the rows of `updates` into `rows` rows of zeros. */
function scatterAdd(g, rows, at, updates, fn = "add") {
  const column = g.reshape(
    at,
    updates.shape.map((_, axis) => (axis === 0 ? at.shape[0] : 1)),
  );
  const shape = updates.shape.with(0, at.shape[0]);
  const operands = [
    g.full(updates.dtype, shape.with(0, rows), 0),
    g.broadcast(column, shape),
    g.conform(updates, shape, String),
  ];
  return g.emit({ kind: "scatter", axis: 0, fn, operation: "put" }, operands)[0];
}

const gram = (g, x) => g.contract(x, [2, 0], x, [2, 1], 2);
const N = 100_003;

/** A function, its inputs, its exact result, and the relative error allowed. Term by term, each errs by 1e-4 or more. */
const CASES = {
  columns: [(g, [x]) => g.reduce("add", x, [0]), [tenths(N, 9)], () => N * TERM, 1e-6],
  "many long rows": [(g, [x]) => g.reduce("add", x, [1]), [tenths(4, 10 * N)], () => 10 * N * TERM, 1e-6],
  "two axes with a kept one between": [
    (g, [x]) => g.reduce("add", x, [0, 2]),
    [tenths(N, 2, 3)],
    () => 3 * N * TERM,
    1e-6,
  ],
  "a pooling window": [
    (g, [x]) => {
      const window = (y, axis) => g.emit({ kind: "window", axis, count: 2, taps: 400, stride: 1, dilation: 1 }, [y])[0];
      return g.reduce("add", window(window(g.conform(x, [401, 401, 2], String), 0), 1), [3, 4]);
    },
    [tenths(401, 401, 2)],
    () => 160_000 * TERM,
    1e-6,
  ],
  "a running total": [(g, [x]) => cumulate(g, x, 0), [tenths(N)], (i) => (i + 1) * TERM, 5e-7],
  "running totals of columns": [
    (g, [x]) => cumulate(g, x, 0),
    [tenths(N, 3)],
    (i) => (Math.floor(i / 3) + 1) * TERM,
    5e-7,
  ],
  "a Gram matrix": [(g, [x]) => gram(g, x), [tenths(N, 9)], () => N * TERM ** 2, 2e-5],
  "a product over three axes, as for a convolution's weights": [
    (g, [x]) => {
      const inner = g.slice(x, [0, 0, 0, 0], x.shape.with(1, 30).with(2, 30));
      return g.contract(inner, [2, 3, 4, 0], inner, [2, 3, 4, 1], 2);
    },
    [tenths(70, 31, 31, 8)],
    () => 70 * 900 * TERM ** 2,
    2e-5,
  ],
  "a scatter into one element of many": [
    (g, [at, x]) => scatterAdd(g, 200_000, at, x),
    [indices(N, () => 7), tenths(N)],
    (i) => (i === 7 ? N * TERM : 0),
    2e-5,
  ],
  "a scatter of rows at periodic indices": [
    (g, [at, x]) => scatterAdd(g, 4, at, x),
    [indices(200_000, (i) => i % 4), tenths(200_000, 3)],
    () => 50_000 * TERM,
    2e-5,
  ],
};

describe.each(INSTRUCTION_SETS)("on %s", (target) => {
  test.each(Object.entries(CASES))("%s does not drift", (_, [f, inputs, exact, tolerance]) => {
    for (const declared of [[], inputs.map(({ shape }) => shape)]) {
      const compiled = new Compiled({ declared, expand: (g, xs) => [f(g, xs)] }, openTarget(target));
      const [[alone], [shared]] = [1, 2].map((threads) => compiled.runSync(inputs, { threads }).map(fetchDataSync));
      compiled.dispose();
      expect(worstError(alone, exact)).toBeLessThan(tolerance);
      if (!isGpu(target)) expect(Buffer.compare(alone.bytes, shared.bytes)).toBe(0);
    }
  });

  test("the variance of columns far from zero", () => {
    const x = fromStorage(
      "float32",
      [2 * N, 3],
      new Float32Array(6 * N).map((_, i) => (i % 2 ? 1001.5 : 999.5)),
    );
    const [result] = runOnce(target, (g, [y]) => [variance(g, y, [0])], [x]);
    expect(worstError(result, () => 1)).toBeLessThan(1e-6);
  });

  test("attention over many keys", () => {
    const attend = (g, [queries, given]) => {
      const [q, k] = [g.conform(queries, [16, 8], String), g.conform(given, [given.shape[0], 8], String)];
      const scores = g.contract(q, [0, 2], k, [1, 2], 2);
      return [g.contract(softmax(g, scores, 1), [0, 2], k, [2, 1], 2)];
    };
    const [mean] = runOnce(target, attend, [tenths(16, 8), tenths(N, 8)]);
    expect(worstError(mean, () => TERM)).toBeLessThan(2e-5);
  });

  test("running totals of terms that are not negative never decrease", () => {
    const terms = Array.from({ length: 5000 }, (_, i) => (i % 3 ? 0 : 1.37 ** ((i * 7) % 41)));
    const compiled = compile(target, (g, [x]) => [cumulate(g, x, 0)]);
    const totals = [
      ...elementsOf(compiled.runSync([fromElements("float32", [5000], terms)], { threads: 1 }).map(fetchDataSync)[0]),
    ];
    compiled.dispose();
    // A GPU's team adds its members' terms in a tree, which rounds each total its own way.
    const slack = isGpu(target) ? 1 - 1e-6 : 1;
    expect(totals.findIndex((total, i) => total < slack * totals[i - 1])).toBe(-1);
  });
});

test.runIf(HAS_FLOAT64).each([...new Set(["reference", ...INSTRUCTION_SETS])])(
  "float64 does not drift on %s",
  (target) => {
    const x = fromStorage("float64", [N, 2], new Float64Array(2 * N).fill(0.1));
    const sums = (g, [at, y]) => [
      g.reduce("add", y, [0]),
      g.slice(cumulate(g, y, 0), [N - 1, 0], [1, 2]),
      g.contract(y, [1, 0], g.full("float64", y.shape, 1), [1, 0], 1),
      scatterAdd(g, 1, at, y),
    ];
    const fixed = (g, [at, y]) => sums(g, [at, g.conform(y, [N, 2], String)]);
    for (const result of runOnce(target, fixed, [indices(N, () => 0), x]))
      expect(worstError(result, () => N * 0.1)).toBeLessThan(5e-14);
  },
);

const everySum = (g, [at, x]) => [
  g.reduce("add", x, [0]),
  g.reduce("add", g.transpose(x, [1, 0]), [0, 1]),
  cumulate(g, x, 0),
  gram(g, x),
  scatterAdd(g, 3, at, g.unary("neg", x)),
  scatterAdd(g, 3, at, x, "max"),
  scatterAdd(g, 3, at, x),
  scatterAdd(g, 3, at, g.reduce("add", x, [1])),
];

test("every term counts once, on each side of the ends of blocks", () => {
  const lengths = [2, 31, 32, 33, 64, 65, 511, 512, 513, 1024, 1025, 2049, 16_384, 16_385];
  const calls = lengths.map((length) => [indices(length, (i) => (i * i) % 3), digits("float32", length, 9)]);
  expectAgreement("whole sums", everySum, calls, within(0));
  const rows = [2047, 2048, 2049, 4096, 4133].map((length) => [digits("float32", 5, length)]);
  expectAgreement("rows", (g, [x]) => [g.reduce("add", x, [1]), cumulate(g, x, 1)], rows, within(0));
});

test("every update counts once when offloaded totals are offloaded again", () => {
  const inputs = [indices(530_000, (i) => (i * 7) % 1001), digits("float32", 530_000)];
  expectAgreement("three rounds", (g, [at, x]) => [scatterAdd(g, 1001, at, x)], [inputs], within(0));
});

test("an infinity in a long sum stays one", () => {
  const x = digits("float32", 3000, 9);
  new Float32Array(x.bytes.buffer).fill(Infinity, 900, 902);
  const positive = (g, [at, y]) => everySum(g, [at, g.binary("add", y, g.full("float32", y.shape, 1))]);
  expectAgreement("infinite sums", positive, [[indices(3000, (i) => i % 3), x]], within(0));
});
