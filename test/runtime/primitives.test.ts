/** Every primitive, on every dtype, at the values where machines and languages differ. */

import { describe, test } from "vitest";
import { countOf, elementsOf, fromElements, type Scalar, type TensorData } from "../../src/graph/data.ts";
import { bytesOf, DTYPES, type DType, integerRange, isBigInt, isFloat, isHalf } from "../../src/graph/dtype.ts";
import { inDomain } from "../../src/graph/infer.ts";
import { BINARY_DOMAINS, type Domain, UNARY_DOMAINS } from "../../src/graph/primitives.ts";
import type { Source } from "../../src/optimize/specialize.ts";
import { GPU, SUPPORTED_DTYPES } from "../devices.ts";
import { type Agreement, identical, isSubnormal, within, withinUlps } from "./compare.ts";
import { INSTRUCTION_SETS } from "./targets.ts";
import { expectAgreement } from "./trial.ts";

type Expand = Source["expand"];

/** To keep `npm test` quick, the instruction sets take turns at the dtypes other than float32. CI runs them all. */
const EXHAUSTIVE = process.env.EXHAUSTIVE === "1";

const FLOAT_EDGES = [
  ...[0, 0.1, 0.49999997, 0.5, 1, 1.5, 2, 2.5, 3, 7, 127.5, 128, 255.9, 256, 32768, 65504, 65520, 65536],
  ...[
    2 ** 23 + 1,
    2 ** 31 - 128,
    2 ** 31 - 0.5,
    2 ** 31,
    2 ** 32 - 256,
    2 ** 32,
    2 ** 52 + 1,
    2 ** 63,
    1.5 * 2 ** 63,
    2 ** 64,
  ],
  ...[2 ** -24, 2 ** -133, 2 ** -149, Number.MIN_VALUE, 3.38e38, Number.MAX_VALUE, Infinity],
].flatMap((magnitude) => [magnitude, -magnitude]);

function edgesOf(dtype: DType): Scalar[] {
  // A GPU may read a subnormal operand as zero, or may not.
  if (isFloat(dtype)) return [NaN, ...FLOAT_EDGES].filter((x) => !(GPU && isSubnormal(x, dtype)));
  const [least, greatest] = integerRange(dtype);
  const width = BigInt(8 * bytesOf(dtype));
  // The last are next to ties of float32, which a conversion that rounds twice gets wrong.
  const near = [
    0n,
    1n,
    2n,
    3n,
    7n,
    width - 1n,
    width,
    width + 1n,
    100n,
    256n,
    2n ** 24n + 1n,
    2n ** 31n + 129n,
    2n ** 32n,
  ];
  const wide = [2n ** 53n + 1n, 2n ** 60n + 2n ** 36n + 1n, 2n ** 63n + 2n ** 39n + 1n, 2n ** 63n + 1025n];
  const all = [
    least,
    least + 1n,
    greatest / 2n + 1n,
    greatest - 1n,
    greatest,
    ...[...near, ...wide].flatMap((x) => [x, -x]),
  ];
  const held = [...new Set(all)].filter((x) => least <= x && x <= greatest);
  return isBigInt(dtype) ? held : held.map(Number);
}

const tabulate = (dtype: DType, shape: number[], at: (i: number) => Scalar): TensorData =>
  fromElements(
    dtype,
    shape,
    Array.from({ length: countOf(shape) }, (_, i) => at(i)),
  );

/** The edge values in turn, each `hold` times. */
function cycle(dtype: DType, shape: number[], hold = 1): TensorData {
  const edges = edgesOf(dtype);
  return tabulate(dtype, shape, (i) => edges[Math.floor(i / hold) % edges.length]);
}

const namesFor = <Name extends string>(domains: Record<Name, Domain>, dtype: DType): Name[] =>
  (Object.keys(domains) as Name[]).filter((name) => inDomain(dtype, domains[name]));

/** Each width and kind once, for the tests that compile many kernels. */
const REPRESENTATIVE: DType[] = ["bool", "int8", "uint32", "int64", "float16", "float32"];

const APPROXIMATE = ["exp", "expm1", "log", "log1p", "sin", "cos", "atan", "tanh", "sigmoid", "erf", "pow"];

function agreementFor(fn: string, dtype: DType): Agreement {
  if (isFloat(dtype) && APPROXIMATE.includes(fn)) return withinUlps(isHalf(dtype) ? 1 : 4, dtype);
  return fn === "max" || fn === "min" ? within(0) : identical;
}

describe.each(SUPPORTED_DTYPES)("%s", (dtype) => {
  let turn = DTYPES.indexOf(dtype);
  const check = (what: string, expand: Expand, calls: TensorData[][], agree: Agreement): void => {
    const targets =
      EXHAUSTIVE || dtype === "float32" ? INSTRUCTION_SETS : [INSTRUCTION_SETS[turn++ % INSTRUCTION_SETS.length]];
    expectAgreement(what, expand, calls, agree, targets);
  };
  const count = edgesOf(dtype).length;
  // No length is a multiple of a vector, and one is shorter than any.
  const singles = [3, count | 1, 97].map((length) => [cycle(dtype, [length])]);
  const pairs = [3, (count * count) | 1].map((length) => [cycle(dtype, [length]), cycle(dtype, [length], count)]);

  test("unary", () => {
    for (const fn of namesFor(UNARY_DOMAINS, dtype)) {
      check(fn, (g, [x]) => [g.unary(fn, x)], singles, agreementFor(fn, dtype));
    }
  });

  test("binary", () => {
    for (const fn of namesFor(BINARY_DOMAINS, dtype)) {
      const apply: Expand = (g, [a, b]) => [g.binary(fn, a, g.conform(b, a.shape, String))];
      check(fn, apply, pairs, agreementFor(fn, dtype));
    }
  });

  if (REPRESENTATIVE.includes(dtype) || (GPU && dtype === "float64"))
    test("binary with a constant, which rewrites may treat specially", () => {
      const constants = isFloat(dtype) ? [0, -0, 1, -1, 2, 0.5, 3, NaN] : [0, 1, -1, 2, 7, 8 * bytesOf(dtype)];
      for (const fn of namesFor(BINARY_DOMAINS, dtype)) {
        const apply: Expand = (g, [x]) => {
          const others = constants.map((value) => g.full(dtype, x.shape, value));
          return [
            ...others.map((other) => g.binary(fn, x, other)),
            ...others.slice(0, 3).map((other) => g.binary(fn, other, x)),
          ];
        };
        check(fn, apply, [singles[1]], agreementFor(fn, dtype));
      }
    });

  test("compare and select", () => {
    const apply: Expand = (g, [a, given]) => {
      const b = g.conform(given, a.shape, String);
      const masks = (["equal", "notEqual", "less", "lessEqual"] as const).map((fn) => g.compare(fn, a, b));
      return [...masks, g.select(masks[2], a, b)];
    };
    check("compare", apply, pairs, identical);
  });

  test("cast and bitcast", () => {
    for (const to of SUPPORTED_DTYPES.filter((other) => other !== dtype)) {
      check(`cast to ${to}`, (g, [x]) => [g.cast(x, to)], singles, identical);
      if (bytesOf(to) !== bytesOf(dtype) || [to, dtype].includes("bool")) continue;
      check(`bitcast to ${to}`, (g, x) => g.emit({ kind: "bitcast", dtype: to }, x), singles, identical);
    }
  });

  test("iota and sizes", () => {
    const apply: Expand = (g, [{ shape }]) => [
      g.iota(dtype, shape[0]),
      ...g.emit({ kind: "sizes", dtype, shape: [3], values: [shape[0], -1, 0] }, []),
    ];
    check("iota", apply, [[cycle("bool", [3])], [cycle("bool", [2051])]], identical);
  });

  test("reduce and cumulate", () => {
    // Each row and column has one extreme value among ones, so that the order of combining cannot matter.
    const extremes = isFloat(dtype) ? [NaN, Infinity, -Infinity, 0, -2] : edgesOf(dtype);
    const diagonal = (size: number): TensorData =>
      tabulate(dtype, [size, size], (i) => (i % (size + 1) === 0 ? extremes[(i / (size + 1)) % extremes.length] : 1));
    const calls = [[diagonal(3)], [diagonal(37)], [cycle(dtype, [0, 5])]];
    for (const fn of (["add", "mul", "max", "min"] as const).filter((name) => inDomain(dtype, BINARY_DOMAINS[name]))) {
      const apply: Expand = (g, [x]) =>
        [0, 1].flatMap((axis) => [g.reduce(fn, x, [axis]), ...g.emit({ kind: "cumulate", fn, axis }, [x])]);
      check(fn, apply, calls, within(0));
    }
  });

  if (dtype !== "bool")
    test("contract", () => {
      // An infinity must stay in its own row, whatever a tile holds beyond the operands.
      const small = (shape: number[], special: Scalar): TensorData =>
        tabulate(dtype, shape, (i) => (i === 20 ? special : 1 + (i % 3)));
      const [a, b] = isFloat(dtype)
        ? [small([7, 19], Infinity), small([19, 35], NaN)]
        : [cycle(dtype, [7, 19]), cycle(dtype, [19, 35])];
      const apply: Expand = (g, [x, y]) =>
        [y, g.constant(b)].map((right) =>
          g.contract(g.conform(x, [x.shape[0], 19], String), [0, 2], g.conform(right, [19, 35], String), [2, 1], 2),
        );
      check("contract", apply, [[a, b]], within(0));
    });

  test("layouts keep every value", () => {
    const apply: Expand = (g, [given]) => {
      const x = g.conform(given, [5, 19], String);
      const padded = [...elementsOf(cycle(dtype, [3]))].flatMap((value) =>
        g.emit({ kind: "pad", before: [1, 2], after: [0, 3], value }, [x]),
      );
      return [
        g.transpose(x, [1, 0]),
        g.slice(x, [1, 18], [2, 9], [2, -2]),
        g.broadcast(g.reshape(x, [95, 1]), [95, 3]),
        ...g.emit({ kind: "window", axis: 1, count: 5, taps: 3, stride: 3, dilation: 2 }, [x]),
        ...g.emit({ kind: "concat", axis: 1 }, [x, x]),
        ...padded,
      ];
    };
    check("layout", apply, [[cycle(dtype, [5, 19])]], identical);
  });

  test("gather and scatter", () => {
    const indices = tabulate("int64", [41], (i) => ((i * 7) % 38) - 19);
    const fns = (["replace", "max", "min", "add", "mul"] as const).slice(0, isFloat(dtype) || dtype === "bool" ? 3 : 5);
    const apply: Expand = (g, [x, at, updates]) => [
      ...g.emit({ kind: "gather", axis: 0, operation: "take" }, [x, at]),
      ...fns.flatMap((fn) =>
        g.emit({ kind: "scatter", axis: 0, fn, operation: "put" }, [x, at, g.conform(updates, at.shape, String)]),
      ),
    ];
    check("indexing", apply, [[cycle(dtype, [19]), indices, cycle(dtype, [41])]], within(0));
  });
});
