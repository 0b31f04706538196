/**
 * Random numbers as a pure function of a key, which is a uint32[2]. The bits are Threefry-2x32 with 20 rounds, from
 * Salmon et al., "Parallel Random Numbers: As Easy as 1, 2, 3".
 */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { type DType, isFloat } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { broadcastTo } from "./broadcast.ts";
import { add, binary, equal, mul, or, sub, where, widen } from "./elementwise.ts";
import { narrow, stack } from "./layout.ts";

const ROTATIONS = [13, 15, 26, 6, 17, 29, 16, 24];
const ROUNDS = 20;
const KEY_PARITY = 0x1bd11bda;

/** The second word of the counter. It keeps the keys and the values that one key gives apart. */
export const STREAMS = { values: 0, split: 1, foldIn: 2 } as const;

export function threefry(g: Builder, key: Value, counter: Value, stream: number): [Value, Value] {
  if (key.dtype !== "uint32") throw new TensorkilnError("dtype", `a key is a uint32[2], not ${formatType(key)}`);
  const pair = g.conform(key, [2], () => `a key is a uint32[2], not ${formatType(key)}`);
  const words = [0, 1].map((i) => g.reshape(narrow(g, pair, 0, i, 1), []));
  const schedule = [...words, binary(g, "xor", g.binary("xor", words[0], words[1]), KEY_PARITY)];
  let a = add(g, counter, schedule[0]);
  let b = broadcastTo(g, add(g, schedule[1], stream), counter.shape);
  for (let round = 0; round < ROUNDS; round++) {
    const rotation = ROTATIONS[round % ROTATIONS.length];
    const rotated = or(g, binary(g, "shiftLeft", b, rotation), binary(g, "shiftRight", b, 32 - rotation));
    a = add(g, a, b);
    b = g.binary("xor", rotated, a);
    if (round % 4 !== 3) continue;
    const injection = (round + 1) / 4;
    a = add(g, a, schedule[injection % 3]);
    b = add(g, b, add(g, schedule[(injection + 1) % 3], injection));
  }
  return [a, b];
}

/** Two random words for each element of a shape. */
export const randomWords = (g: Builder, key: Value, shape: readonly Size[]): [Value, Value] =>
  threefry(g, key, g.reshape(g.iota("uint32", sz.product(shape)), shape), STREAMS.values);

export const joinWords = (g: Builder, [high, low]: readonly Value[]): Value =>
  or(g, binary(g, "shiftLeft", g.cast(high, "uint64"), 32), g.cast(low, "uint64"));

const SIGNIFICANT_BITS: Partial<Record<DType, number>> = { bfloat16: 8, float16: 11, float32: 24, float64: 53 };

/** A multiple of 2⁻ᵖ in [0, 1), for a dtype of p bits, so that none rounds up to 1. */
export function unitInterval(g: Builder, words: readonly Value[], dtype: DType): Value {
  const precision = SIGNIFICANT_BITS[dtype];
  if (precision === undefined) throw new TensorkilnError("dtype", `the dtype must be a float, not ${dtype}`);
  const whole =
    dtype === "float64"
      ? g.cast(binary(g, "shiftRight", joinWords(g, words), 64 - precision), "int64")
      : g.cast(binary(g, "shiftRight", words[0], 32 - precision), "int32");
  return mul(g, g.cast(whole, dtype), 2 ** -precision);
}

/**
 * Draws from `low` up to but without `high`, in their dtype. One that rounds to `high` becomes `low`, which makes up for
 * the draws just below `low` that would have rounded to it.
 */
export function uniformBetween(g: Builder, key: Value, shape: readonly Size[], low: Value, high: Value): Value {
  const unit = widen(g, unitInterval(g, randomWords(g, key, shape), low.dtype));
  const [from, to] = [widen(g, low), widen(g, high)];
  const draws = g.cast(add(g, mul(g, unit, sub(g, to, from)), from), low.dtype);
  return where(g, equal(g, draws, high), low, draws);
}

/** The key for one value of an integer scalar. */
export const foldKey = (g: Builder, key: Value, data: Value): Value =>
  stack(g, threefry(g, key, g.cast(data, "uint32"), STREAMS.foldIn), 0);

/** Box and Muller's transform. A float64 takes both words of a draw, so its angle comes from a second one. */
export function standardNormal(g: Builder, key: Value, shape: readonly Size[], dtype: DType): Value {
  if (!isFloat(dtype)) throw new TensorkilnError("dtype", `the dtype must be a float, not ${dtype}`);
  const precise = dtype === "float64";
  const words = randomWords(g, key, precise ? [2, ...shape] : shape);
  const [first, second] = [0, 1].map((i) =>
    precise
      ? g.reshape(narrow(g, unitInterval(g, words, "float64"), 0, i, 1), shape)
      : unitInterval(g, [words[i]], "float32"),
  );
  const radius = g.unary("sqrt", mul(g, g.unary("log", sub(g, 1, first)), -2));
  return g.cast(mul(g, radius, g.unary("cos", mul(g, second, 2 * Math.PI))), dtype);
}
