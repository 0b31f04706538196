/** What a CPU makes of the routines, against the interpreter's plain forms of them. */

import { describe, expect, test } from "vitest";
import { countOf, fromElements, scalarData } from "../../src/graph/data.ts";
import { DTYPES, integerRange, isFloat } from "../../src/graph/dtype.ts";
import * as ops from "../../src/ops/index.ts";
import { Compiled } from "../../src/variants/compiled.ts";
import { Random } from "../random.ts";
import { within } from "../runtime/compare.ts";
import { COMPILED_TARGETS, HOSTED_DEVICES, openTarget } from "../runtime/targets.ts";
import { compile, expectAgreement } from "../runtime/trial.ts";
import { sourceOf } from "../schedule/plans.ts";

const random = new Random(7);
const filled = (dtype, shape, element) =>
  fromElements(
    dtype,
    shape,
    Array.from({ length: countOf(shape) }, (_, i) => element(i)),
  );
const reals = (shape, dtype = "float32") => filled(dtype, shape, () => random.real(-1, 1));

/** With many ties, and the extremes of the dtype. */
function awkward(dtype, shape) {
  const extremes = isFloat(dtype)
    ? [Number.NaN, Infinity, -Infinity, 0, -0, 1e-40, -1e-40, 1 + 2 ** -40]
    : [...integerRange(dtype), 2n ** 32n, 2n ** 32n + 1n, 2n ** 31n].map((x) => (dtype.endsWith("64") ? x : Number(x)));
  return filled(dtype, shape, () => (random.chance(0.3) ? random.pick(extremes) : random.integer(-40, 40)));
}

const routine = (fields) => (g, inputs) => g.emit({ kind: "routine", routine: fields }, inputs);
const agree = (expand, calls, tolerance = 0) =>
  expectAgreement("it", expand, calls, within(tolerance), COMPILED_TARGETS);

describe.each([false, true])("descending %s", (descending) => {
  test.each(DTYPES)("a sort of %s", (dtype) =>
    agree(routine({ name: "argsort", descending }), [[awkward(dtype, [2, 37])], [awkward(dtype, [3, 2500])]]),
  );

  test("sorts of every short length, and of none", () => {
    const calls = [0, 1, 2, 3, 4, 5, 7, 8, 9, 1023, 1024, 1025, 2048, 2049].map((length) => [
      awkward("float32", [2, length]),
    ]);
    agree(routine({ name: "argsort", descending }), [...calls, [reals([0, 5])]]);
  });

  test.each(["float32", "int8", "uint32", "int64"])("the best few of %s, along either axis", (dtype) => {
    const best = (g, [x, k]) =>
      [0, 1].map((axis) => ops.topk(g, axis ? x : ops.transpose(g, x), k.shape[0], axis, descending)[1]);
    const calls = [
      [5, 2],
      [5, 5],
      [40, 3],
      [40, 0],
      [9, 1],
      [70_000, 10],
      [65_538, 7],
      [3000, 2000],
    ];
    agree(
      best,
      calls.map(([length, k]) => [awkward(dtype, [2, length]), reals([k])]),
    );
  });
});

test("the best few of a rising row, and of a row of NaN", () => {
  const rows = filled("float32", [2, 300], (i) => (i < 300 ? i : Number.NaN));
  agree((g, [x]) => [true, false].map((largest) => ops.topk(g, x, 6, 1, largest)[1]), [[rows]]);
});

test.each([true, false])("distinct rows, sorted %s", (sorted) => {
  const few = (dtype, shape) =>
    filled(dtype, shape, () => random.pick(isFloat(dtype) ? [0, -0, Number.NaN, -2] : [0, -1, 2 ** 32]));
  const calls = [
    [0, 2],
    [1, 3],
    [9, 0],
    [50, 1],
    [3000, 3],
  ].flatMap((shape) => ["float32", "int64"].map((dtype) => [few(dtype, shape)]));
  agree(routine({ name: "uniqueRows", sorted }), calls);
});

describe.each([false, true])("Fourier transforms, inverse %s", (inverse) => {
  const transform = (g, [x]) => routine({ name: "fourier", inverse })(g, [g.conform(x, x.shape.with(-1, 2), () => "")]);

  test("of lengths that only a run tells", () =>
    agree(
      transform,
      [1, 2, 3, 8, 20, 67, 400].map((length) => [reals([3, length, 2], "float64")]),
      1e-11,
    ));

  test.each([1, 2, 20, 61, 67, 134, 1024])("of %i points", (length) => {
    const x = reals([3, length, 2]);
    const [expected, ...others] = ["reference", ...HOSTED_DEVICES].map((name) => {
      const compiled = new Compiled(sourceOf(transform, [x], [0]), openTarget(name));
      const [{ bytes }] = compiled.runSync([x], { threads: 2 });
      compiled.dispose();
      return [...new Float32Array(bytes.buffer)];
    });
    for (const results of others) expect(results).toEqual(expected.map((part) => expect.closeTo(part, 5)));
  });
});

test("suppression keeps the same boxes", () => {
  const suppress = (g, [boxes, scores, ...limits]) =>
    routine({ name: "nonMaxSuppression" })(g, [
      g.conform(boxes, [scores.shape[0], scores.shape[2], 4], () => ""),
      scores,
      ...limits,
    ]);
  const call = (batch, classes, count, most, overlap, score) => [
    filled("float32", [batch, count, 4], () => (random.chance(0.01) ? Number.NaN : random.integer(0, 12))),
    filled("float32", [batch, classes, count], () => random.integer(0, 20) / 20),
    scalarData("int64", most),
    ...[overlap, score].map((limit) => scalarData("float32", limit)),
  ];
  agree(suppress, [
    call(2, 3, 200, 2n ** 63n - 1n, 0.5, 0.2),
    call(2, 3, 60, 4, 0.25, -Infinity),
    call(2, 2, 9, 0, 0.5, 0),
    call(2, 2, 9, 5, 0, 2),
    call(1, 1, 1, 5, 0.5, -1),
    call(1, 2, 0, 5, 0.5, 0),
  ]);
});

test.each([false, true])("a forest of any tables stays within them, greatest %s", (greatest) => {
  const wild = (shape, most) =>
    filled("int32", shape, () => (random.chance(0.1) ? random.bits() | 0 : random.integer(-2, most)));
  for (const trees of [0, 3, 19]) {
    const tables = [wild([40, 4], 42), wild([trees, 2], 30), reals([12, 2]), reals([5])];
    const walk = (g, [keys]) =>
      routine({ name: "forest", greatest })(g, [
        g.conform(keys, keys.shape.with(1, 6), () => ""),
        ...tables.map((table) => g.constant(table)),
      ]);
    agree(
      walk,
      [0, 1, 150].map((rows) => [wild([rows, 6], 42)]),
    );
  }
});

test.each(HOSTED_DEVICES)("on %s, only a determinant is left to TypeScript", (device) => {
  const all = (g, [x]) => [
    ...ops.topk(g, x, 1, 1, true),
    ...routine({ name: "uniqueRows", sorted: true })(g, [x]),
    ...routine({ name: "determinant" })(g, [x]),
  ];
  expect(
    compile(device, all)
      .inspect([reals([3, 3])])
      .explain().routines,
  ).toEqual(["determinant"]);
});

test("a routine refuses operands that do not fit it", () => {
  const run = () =>
    compile("reference", routine({ name: "nonMaxSuppression" })).runSync([reals([2, 3])], { threads: 1 });
  expect(run).toThrow("these are no operands for nonMaxSuppression");
});

test("a loop that appends to its state copies none of the old part", () => {
  const collect = (g, [x]) =>
    g.loop({ state: [g.full("float32", [2, 0, 3], 0)], scanned: [x], resizing: [[1]] }, (_, [all], [row]) => ({
      state: [
        ops.concat(g, [all, ops.add(g, ops.broadcastTo(g, row, [2, 1, 3]), ops.sum(g, all, 1, { keepdims: true }))], 1),
      ],
    })).final;
  agree(
    collect,
    [0, 1, 2, 9].map((rows) => [filled("float32", [rows, 3], (i) => i % 4)]),
  );
  const listing = compile(HOSTED_DEVICES[0], collect)
    .inspect([reals([9, 3])])
    .listing("plan");
  expect(listing).not.toMatch(/swap/);
});
