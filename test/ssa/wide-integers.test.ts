import { expect, test } from "vitest";
import { castFunction } from "../../src/backends/reference/scalars.ts";
import { buildFunction } from "../../src/ssa/builder.ts";
import { printFunction } from "../../src/ssa/print.ts";
import { MINIMAL_GPU } from "../../src/ssa/shader.ts";
import { verifyFunction } from "../../src/ssa/verify.ts";
import { splitWideIntegers } from "../../src/ssa/wide-integers.ts";
import { Random } from "../random.ts";
import { evaluate } from "./evaluate.ts";

/** A shader from the buffer's two 64-bit integers to one, which replaces the first. */
const shaderOf = (compute) =>
  buildFunction("wide", MINIMAL_GPU, 0, (b) => {
    const read = (index) => b.intrinsic({ name: "read", memory: 0 }, [index], ["i32"])[0];
    const [x, y] = [0, 2].map((at) => b.or(b.extendUnsigned(read(at)), b.shl(b.convert(read(at + 1), "i64"), 32)));
    const result = compute(b, x, y);
    for (const at of [0, 1])
      b.intrinsic({ name: "write", memory: 0 }, [at, b.convert(b.shr(result, 32 * at), "i32")], []);
    return 0;
  });

function run(fn, x, y) {
  const memory = BigInt64Array.of(x, y);
  evaluate(fn, [], new DataView(memory.buffer), 1);
  return memory[0];
}

/** The evaluator computes an `i64` as a bigint, so by default the function before the split is the truth. */
function check(compute, pairs, truth = undefined) {
  const whole = shaderOf(compute);
  const split = splitWideIntegers(whole, MINIMAL_GPU);
  verifyFunction(split);
  expect(printFunction(split)).not.toContain("i64");
  const wrong = pairs.filter(([x, y]) => run(split, x, y) !== (truth ? truth(x) : run(whole, x, y)));
  expect(wrong).toEqual([]);
}

const random = new Random(1);
const draw = () => BigInt.asIntN(random.integer(1, 64), (BigInt(random.bits()) << 32n) | BigInt(random.bits()));
const EDGES = [0n, 2n ** 31n, 2n ** 32n, 2n ** 63n, -(2n ** 32n)].flatMap((x) => [x - 1n, x]);
const PAIRS = [
  ...EDGES.flatMap((x) => EDGES.map((y) => [x, y])),
  ...Array.from({ length: 100 }, () => [draw(), draw()]),
];

test.each(["add", "sub", "mul", "min", "max", "and", "or", "xor"])("%s", (opcode) => {
  check((b, x, y) => b.arithmetic(opcode, x, y), PAIRS);
});

test.each(["div", "rem", "udiv", "urem"])("%s", (opcode) => {
  const allowed = PAIRS.filter(([, y], i) => y !== 0n && (y !== -1n || opcode[0] === "u") && i % 3 === 0);
  check((b, x, y) => b.arithmetic(opcode, x, y), allowed);
});

test.each(["eq", "ne", "lt", "le", "ult", "ule"])("%s", (opcode) => {
  check((b, x, y) => b.select(b.compare(opcode, x, y), b.constant("i64", 1n << 40n), -2), PAIRS);
});

test.each(["shl", "shr", "ushr"])("%s, by a variable and by a constant", (opcode) => {
  const counts = Array.from({ length: 128 }, (_, i) => [draw(), BigInt(i % 64)]);
  check((b, x, y) => b.arithmetic(opcode, x, y), counts);
  for (const count of [1, 31, 32, 33, 63]) check((b, x) => b.arithmetic(opcode, x, count), counts.slice(0, 10));
});

const floatBits = (x) => BigInt(new Int32Array(Float32Array.of(x).buffer)[0]);

test("conversion to f32 rounds once, even beside a tie", () => {
  const ties = Array.from(
    { length: 40 },
    (_, place) => BigInt(2 ** 24 + 2 * random.integer(0, 999) + 1) << BigInt(place),
  );
  const near = ties.flatMap((tie) => [tie - 1n, tie, tie + 1n]).flatMap((x) => [x, -x]);
  const inputs = [...near, ...PAIRS.map(([x]) => x)].map((x) => [BigInt.asIntN(64, x), 0n]);
  const compute = (b, x) => b.convert(b.bitcast(b.convert(x, "f32"), "i32"), "i64");
  check(compute, inputs, (x) => floatBits(castFunction("int64", "float32")(x)));
});

test("conversion from f32 truncates", () => {
  const floats = Array.from({ length: 200 }, () => Math.fround(random.pick([1, -1]) * 2 ** random.real(-3, 63)));
  const all = [0, -0, 2 ** -149, 0.99, 1, -(2 ** 63), 2 ** 63 - 2 ** 39, ...floats];
  const wholes = new Map(all.map((x) => [floatBits(x), BigInt(Math.trunc(x))]));
  const inputs = [...wholes.keys()].map((bits) => [bits, 0n]);
  const compute = (b, x) => b.convert(b.bitcast(b.convert(x, "i32"), "f32"), "i64");
  check(compute, inputs, (bits) => wholes.get(bits));
});

test("loops and branches carry both halves", () => {
  const compute = (b, x, y) => {
    const trip = (_, [p, count, q]) => [
      q,
      b.add(count, 1),
      ...b.if(
        b.lt(p, q),
        () => [b.add(p, q)],
        () => [b.sub(p, b.convert(count, "i64"))],
      ),
    ];
    return b.for(0, b.and(y, 3), 1, [x, b.word(0), y], trip)[2];
  };
  check(compute, PAIRS);
});

test("reading and writing an element costs nothing", () => {
  const copy = shaderOf((_, __, y) => y);
  const { instructions } = splitWideIntegers(copy, MINIMAL_GPU).body;
  expect(instructions.filter(({ kind }) => kind === "operation")).toEqual([]);
});
