/** Shaders that WGSL's compilers would refuse or misread if they were translated plainly. */

import { describe, expect, test } from "vitest";
import { listShader } from "../../../src/compile/shaders.ts";
import { openWebGpu } from "../../../src/devices/webgpu.ts";
import { binary } from "../../../src/lower/arithmetic.ts";
import { update } from "../../../src/lower/gpu/memory.ts";
import { isNan } from "../../../src/lower/math/strict.ts";
import { builtin, parameter, read, shadersOn, write } from "../../runtime/gpu/shaders.ts";

const gpu = await openWebGpu();
const { dispatch, mapOnGpu, shaderOf } = shadersOn(gpu);

const wordsOf = (...floats) => new Int32Array(Float32Array.from(floats).buffer);
const floatsOf = (words) => [...new Float32Array(words.buffer)];

/** What one thread computes from nothing. */
async function wordsFrom(build, count) {
  const shader = shaderOf((b) => build(b).forEach((value, i) => void write(b, 0, i, b.bitcast(value, "i32"))));
  return (await dispatch(shader, [new Int32Array(count)]))[0];
}

describe("WGSL", () => {
  test("every float constant keeps its bits", async () => {
    const greatest = (2 - 2 ** -23) * 2 ** 127;
    const values = [
      -greatest,
      greatest,
      2 ** -126,
      2 ** -149,
      0,
      -0,
      0.1,
      -1,
      1e20,
      1e21,
      1e-7,
      Infinity,
      -Infinity,
      NaN,
    ];
    const words = await wordsFrom((b) => values.map((value) => b.constant("f32", value)), values.length);
    expect(floatsOf(words)).toEqual(values.map(Math.fround));
  });

  test("negative constants are subtracted and negated", async () => {
    const compute = (b, [x]) =>
      b.bitcast(b.sub(b.sub(b.bitcast(x, "f32"), -1), b.unary("neg", b.constant("f32", -4))), "i32");
    expect(floatsOf(await mapOnGpu(compute, [wordsOf(2)]))).toEqual([-1]);
    expect([...(await mapOnGpu((b, [x]) => b.sub(x, -(2 ** 31)), [Int32Array.of(-1)]))]).toEqual([2 ** 31 - 1]);
  });

  test("constants may overflow, divide by zero and index out of range", async () => {
    const build = (b) => {
      const [one, large] = [1, 3e38].map((value) => b.constant("f32", value));
      b.if(b.ne(builtin(b, "thread"), 0), () =>
        write(b, 0, -1, b.arithmetic("urem", b.word(1), 0), b.convert(large, "i32"), 0, 0),
      );
      return [b.mul(large, large), b.div(one, 0), b.unary("sqrt", b.unary("neg", one))];
    };
    expect(floatsOf(await wordsFrom(build, 3))).toEqual([Infinity, Infinity, NaN]);
  });

  test("x·0 and x - x are NaN for an infinity", async () => {
    const results = [(b, x) => b.mul(x, 0), (b, x) => binary(b, "sub", x, x, "float32")].map((apply) =>
      mapOnGpu(
        (b, [x]) => b.select(isNan(b, apply(b, b.bitcast(x, "f32"))), b.word(1), 0),
        [wordsOf(Infinity, NaN, 3)],
      ),
    );
    for (const words of await Promise.all(results)) expect([...words]).toEqual([1, 1, 0]);
  });

  test("a loop assigns its values all at once, and may have no trips", async () => {
    const fibonacci = (b, [n]) => b.for(0, n, 1, [b.word(0), b.word(1)], (_, [p, q]) => [q, b.add(p, q)])[0];
    expect([...(await mapOnGpu(fibonacci, [Int32Array.of(0, 1, 2, 10)]))]).toEqual([0, 1, 1, 55]);
  });

  test("control flow nests deeply", async () => {
    const nest = (b, x, n, depth) => {
      if (depth === 0) return x;
      const trip = (_, [sum]) =>
        b.if(
          b.lt(0, sum),
          () => [nest(b, b.add(sum, 1), n, depth - 1)],
          () => [sum],
        );
      return b.for(0, n, 1, [x], trip)[0];
    };
    expect([...(await mapOnGpu((b, [x]) => nest(b, x, x, 12), [Int32Array.of(0, 1)]))]).toEqual([0, 13]);
  });

  test("words are reached singly, in fours and atomically", async () => {
    const build = (b) => {
      write(b, 1, 4, ...read(b, 0, 4, 4).toReversed());
      write(b, 1, 0, update(b, 2, "min", 1, -5));
      write(b, 2, 4, ...read(b, 2, 0, 4));
    };
    const shader = shaderOf(build, { writable: [false, true, true] });
    const counting = () => Int32Array.of(0, 1, 2, 3, 4, 5, 6, 7);
    const [, mixed, atomic] = await dispatch(shader, [counting(), counting(), counting()]);
    expect([...mixed, ...atomic]).toEqual([1, 1, 2, 3, 7, 6, 5, 4, 0, -5, 2, 3, 0, -5, 2, 3]);
    expect(listShader(shader, gpu.language)).toContain("buffer0: array<vec4i>");
  });

  test("one thread wins each exchange", async () => {
    const build = (b) => {
      const won = b.eq(update(b, 0, "compareExchange", 0, 0, 7), 0);
      update(b, 0, "add", 1, b.select(won, b.word(1), 0));
    };
    expect([...(await dispatch(shaderOf(build, { threads: 256 }), [new Int32Array(2)], [], [4, 2]))[0]]).toEqual([
      7, 1,
    ]);
  });

  test("a barrier follows threads that have diverged, in a loop of as many trips as a parameter says", async () => {
    const threads = 256;
    const barrier = (b) => b.intrinsic({ name: "barrier" }, [], []);
    const build = (b) => {
      const thread = builtin(b, "thread");
      const [rotated] = b.for(0, parameter(b, 4), 1, [thread], (_, [mine]) => {
        b.for(0, b.add(thread, 1), threads, [], () => write(b, "shared", thread, mine));
        barrier(b);
        const next = read(b, "shared", b.and(b.add(thread, 1), threads - 1));
        barrier(b);
        return next;
      });
      write(b, 0, thread, rotated);
    };
    const shader = shaderOf(build, { threads, sharedWords: gpu.features.sharedWords, parameters: 5 });
    const [words] = await dispatch(shader, [new Int32Array(threads)], [0, 0, 0, 0, 3]);
    expect(words).toEqual(words.map((_, i) => (i + 3) % threads));
  });

  test.runIf(gpu.features.subgroups)("subgroups cover the workgroup", async () => {
    const build = (b) => {
      const [sum] = b.intrinsic({ name: "subgroupReduce", fn: "add" }, [builtin(b, "thread")], ["i32"]);
      b.if(builtin(b, "elected"), () => {
        update(b, 0, "add", 0, sum);
        update(b, 0, "max", 1, b.sub(builtin(b, "subgroup"), builtin(b, "subgroupCount")));
      });
    };
    expect([...(await dispatch(shaderOf(build, { threads: 128 }), [Int32Array.of(0, -99)]))[0]]).toEqual([8128, -1]);
  });
});
