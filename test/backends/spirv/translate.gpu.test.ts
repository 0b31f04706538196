/** Translated shaders compute what the SSA says, above all where SPIR-V's nearest instruction means something else. */

import { expect, test } from "vitest";
import { openVulkan } from "../../../src/devices/vulkan-node.ts";
import { pipelineOf } from "../../runtime/gpu/shaders.ts";
import { read, shaderOf, THREADS, write } from "./shaders.ts";

const gpu = openVulkan();
const PARAMETERS = [10, 11, 12, 13, 14, 15];

/** The output starts as zeros. */
function run(build, input: ArrayBufferView = new Int32Array(4)): ArrayBuffer {
  const [pipeline, from, to] = [pipelineOf(gpu, shaderOf(build)), gpu.allocate(1024), gpu.allocate(1024)];
  gpu.write(from, new Uint8Array(input.buffer));
  gpu.write(to, new Uint8Array(1024));
  const dispatch = { kind: "dispatch", pipeline, buffers: [from, to], parameters: PARAMETERS, groups: [1, 1] };
  const recording = gpu.record([dispatch]);
  recording.submit();
  const [bytes] = gpu.readSync([{ buffer: to, bytes: 1024 }]);
  for (const resource of [recording, pipeline, from, to]) resource.free();
  return bytes.slice().buffer;
}

const words = (build, input?) => [...new Int32Array(run(build, input))];
const forThreads = (compute) => Array.from({ length: THREADS }, (_, thread) => compute(thread));

const INTEGERS = [-(2 ** 31), -7, -2, 2, 3, 7, 33, 2 ** 31 - 1];
const FLOATS = [Number.NaN, -Infinity, -2.5, -0, 0, 0.5, 1.5, 2 ** 24];
const toEven = (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));
const wide = (b, x) => b.convert(x, "i64");
const high = (b, x) => b.convert(b.shr(x, 32), "i32");

test.each([
  ["rem", "i32", (b, x, y) => b.arithmetic("rem", x, y), (x, y) => x % y],
  ["div", "i32", (b, x, y) => b.div(x, y), (x, y) => x / y],
  ["urem", "i32", (b, x, y) => b.arithmetic("urem", x, y), (x, y) => (x >>> 0) % (y >>> 0)],
  ["udiv", "i32", (b, x, y) => b.arithmetic("udiv", x, y), (x, y) => (x >>> 0) / (y >>> 0)],
  ["shr", "i32", (b, x, y) => b.shr(x, b.and(y, 31)), (x, y) => x >> y],
  ["ushr", "i32", (b, x, y) => b.ushr(x, b.and(y, 31)), (x, y) => x >>> y],
  ["ult and lt", "i32", (b, x, y) => b.xor(b.compare("ult", x, y), b.lt(x, y)), (x, y) => x >>> 0 < y >>> 0 !== x < y],
  [
    "a signed widening",
    "i32",
    (b, x, y) => high(b, b.mul(wide(b, x), wide(b, y))),
    (x, y) => Number((BigInt(x) * BigInt(y)) >> 32n),
  ],
  [
    "an unsigned one",
    "i32",
    (b, x, y) => high(b, b.add(b.extendUnsigned(x), b.extendUnsigned(y))),
    (x, y) => ((x >>> 0) + (y >>> 0)) / 2 ** 32,
  ],
  [
    "a trip through f64",
    "i32",
    (b, x, y) => b.convert(b.div(b.convert(x, "f64"), b.convert(y, "f64")), "i32"),
    (x, y) => x / y,
  ],
  ["min", "f32", (b, x, y) => b.min(x, y), (x, y) => [x, y][Number(y < x)]],
  ["max", "f32", (b, x, y) => b.max(x, y), (x, y) => [x, y][Number(x < y)]],
  ["ne", "f32", (b, x, y) => b.ne(x, y), (x, y) => x !== y],
  ["le", "f32", (b, x, y) => b.le(x, y), (x, y) => x <= y],
  ["round", "f32", (b, x) => b.unary("round", x), toEven],
  ["a sum that must not be reassociated", "f32", (b, x, y) => b.sub(b.add(x, y), y), (x, y) => Math.fround(x + y) - y],
])("%s", (_, type, build, expected) => {
  const [values, Elements] = type === "f32" ? [FLOATS, Float32Array] : [INTEGERS, Int32Array];
  const results = run((b, thread) => {
    const [x, y] = [b.shr(thread, 3), b.and(thread, 7)].map((index) => b.bitcast(read(b, 0, index)[0], type));
    const result = build(b, x, y);
    write(b, 1, thread, b.bitcast(result.type === "bool" ? b.select(result, b.constant(type, 1), 0) : result, "i32"));
  }, Elements.from(values));
  const wanted = forThreads((thread) => expected(values[thread >> 3], values[thread & 7]));
  expect([...new Elements(results, 0, THREADS)]).toEqual([...Elements.from(wanted)]);
});

test("loops carry values that change places, through branches and through no trips", () => {
  const results = words((b, thread) => {
    const [step] = b.intrinsic({ name: "parameter", position: 5 }, [], ["i32"]);
    const [x, y] = b.for(0, b.and(thread, 7), 1, [thread, step], (i, [p, q]) => {
      const [sum] = b.for(0, 3, 1, [p], (j, [total]) =>
        b.if(
          b.lt(j, i),
          () => [b.add(total, j)],
          () => [total],
        ),
      );
      return [q, sum];
    });
    write(b, 1, thread, b.fma(x, 1000, y));
  });
  const expected = forThreads((thread) => {
    let [p, q] = [thread, PARAMETERS[5]];
    for (let i = 0; i < (thread & 7); i++) [p, q] = [q, p + [0, 0, 1, 3][Math.min(i, 3)]];
    return 1000 * p + q;
  });
  expect(results.slice(0, THREADS)).toEqual(expected);
});

test("single words and quads see the same memory, whatever terms an index has", () => {
  const input = Int32Array.from({ length: 4 * THREADS }, (_, i) => i * i);
  const results = words((b, thread) => {
    const quad = b.mul(thread, 4);
    // Neighbouring threads write words of one quad.
    for (let row = 0; row < 4; row++)
      write(b, "shared", b.add(thread, row * THREADS + 4), ...read(b, 0, b.add(thread, row * THREADS)));
    b.intrinsic({ name: "barrier" }, [], []);
    write(b, 1, quad, ...read(b, "shared", b.add(b.fma(thread, -12, b.shl(thread, 3)), 4 * THREADS), 4));
    write(b, 1, b.add(quad, 1), b.add(read(b, 1, b.add(quad, 2))[0], read(b, "shared", b.add(thread, 5))[0]));
  }, input);
  const expected = forThreads((thread) => {
    const [a, , c, d] = input.subarray(4 * (THREADS - 1 - thread));
    return [a, c + input[thread + 1], c, d];
  });
  expect(results).toEqual(expected.flat());
});

test("updates and subgroups combine every thread's value", () => {
  const results = run((b, thread) => {
    const update = (index, action, ...operands) =>
      b.intrinsic({ name: "update", memory: 1, action }, [index, ...operands], action === "addFloat" ? [] : ["i32"]);
    const signed = b.sub(thread, 20);
    update(0, "min", signed);
    update(1, "max", signed);
    update(2, "or", thread);
    b.if(b.eq(update(3, "compareExchange", 0, 9)[0], 0), () => void update(4, "add", 1));
    const [least] = b.intrinsic({ name: "subgroupReduce", fn: "min" }, [signed], ["i32"]);
    const [sum] = b.intrinsic({ name: "subgroupReduce", fn: "add" }, [b.convert(thread, "f32")], ["f32"]);
    b.if(b.intrinsic({ name: "builtin", builtin: "elected" }, [], ["bool"])[0], () => {
      update(5, "min", least);
      update(6, "addFloat", sum);
    });
  });
  expect([...new Int32Array(results, 0, 6), ...new Float32Array(results, 24, 1)]).toEqual([
    -20, 43, 63, 9, 1, -20, 2016,
  ]);
});
