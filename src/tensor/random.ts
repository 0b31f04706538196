/**
 * Random numbers as a pure function of a key, so they can be traced, mapped and saved, and are the same on every device.
 */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { type DType, integerRange, isInteger } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import {
  foldKey,
  joinWords,
  randomWords,
  STREAMS,
  standardNormal,
  threefry,
  uniformBetween,
  unitInterval,
} from "../ops/random.ts";
import { optionsOf, requireNoMore } from "./arguments.ts";
import { tensor } from "./functions/creation.ts";
import { unstack } from "./functions/layout.ts";
import { lift } from "./lift.ts";
import { checkDType } from "./literal.ts";
import { asFloat, cast, deviceAmong, promote, type TensorLike, toTensor } from "./operands.ts";
import { spell } from "./plain-data.ts";
import { type ShapeLike, type SizeLike, toShape, toSize } from "./size.ts";
import type { Tensor } from "./tensor.ts";

/** A key for an integer seed of up to 64 bits. One key always gives the same numbers: `split` it for more. */
export function key(seed: number | bigint, options: { readonly device?: string } = {}): Tensor {
  if (typeof seed !== "bigint" && !Number.isInteger(seed)) {
    throw new TensorkilnError("argument", `random.key: the seed must be an integer, not ${spell(seed)}`);
  }
  const words = [32n, 0n].map((shift) => Number(BigInt.asUintN(32, BigInt(seed) >> shift)));
  return tensor(Uint32Array.from(words), { device: optionsOf("random.key", options, { device: "any" }).device });
}

const keysStep = lift("random.keys", (g: Builder, parent: Value, count: Size) =>
  ops.stack(g, threefry(g, parent, g.iota("uint32", count), STREAMS.split), 1),
);

/** Independent keys as the rows of one tensor, for `vmap` or a loop to go over. */
export function keys(parent: Tensor, count: SizeLike, ...extra: []): Tensor {
  requireNoMore("random.keys", extra);
  return keysStep(toTensor("random.keys", parent), toSize("random.keys", count));
}

export function split(parent: Tensor, count = 2, ...extra: []): Tensor[] {
  requireNoMore("random.split", extra);
  return unstack(keys(parent, count));
}

const foldInStep = lift("random.foldIn", (g: Builder, parent: Value, data: Value) => {
  ops.requireRank("random.foldIn", "the number", data, 0);
  ops.requireDomain("random.foldIn", data, "integer");
  return foldKey(g, parent, data);
});

/** A key for each value of a 32-bit integer, such as a step or trip number. */
export function foldIn(parent: Tensor, data: number | Tensor, ...extra: []): Tensor {
  requireNoMore("random.foldIn", extra);
  return foldInStep(
    toTensor("random.foldIn", parent),
    toTensor("random.foldIn", data, "int64", deviceAmong("random.foldIn", [parent])),
  );
}

/** Parameters of a distribution, in its dtype and on the key's device. */
const parameters = (name: string, parent: Tensor, dtype: DType, values: readonly TensorLike[]): Tensor[] =>
  values.map((value) => cast(toTensor(name, value, checkDType(name, dtype), deviceAmong(name, [parent])), dtype));

/** The parameters may broadcast to a larger shape than was asked for. Each element of that gets its own random number. */
const widened = (g: Builder, name: string, shape: readonly Size[], values: readonly Value[]): Size[] =>
  ops.broadcastShapes(g, name, [shape, ...values.map((value) => value.shape)]);

const uniformStep = lift("random.uniform", (g: Builder, parent: Value, asked: Size[], [low, high]: Value[]) =>
  uniformBetween(g, parent, widened(g, "random.uniform", asked, [low, high]), low, high),
);

/** From `low`, 0 by default, up to but without `high`, 1 by default. */
export function uniform(
  parent: Tensor,
  shape: ShapeLike = [],
  options?: { readonly low?: TensorLike; readonly high?: TensorLike; readonly dtype?: DType },
): Tensor {
  const name = "random.uniform";
  const { low = 0, high = 1, dtype = "float32" } = optionsOf(name, options, { low: "any", high: "any", dtype: "any" });
  return uniformStep(toTensor(name, parent), toShape(name, shape), parameters(name, parent, dtype, [low, high]));
}

const normalStep = lift("random.normal", (g: Builder, parent: Value, asked: Size[], [mean, std]: Value[]) => {
  const shape = widened(g, "random.normal", asked, [mean, std]);
  return ops.add(g, ops.mul(g, standardNormal(g, parent, shape, mean.dtype), std), mean);
});

export function normal(
  parent: Tensor,
  shape: ShapeLike = [],
  options?: { readonly mean?: TensorLike; readonly std?: TensorLike; readonly dtype?: DType },
): Tensor {
  const name = "random.normal";
  const { mean = 0, std = 1, dtype = "float32" } = optionsOf(name, options, { mean: "any", std: "any", dtype: "any" });
  return normalStep(toTensor(name, parent), toShape(name, shape), parameters(name, parent, dtype, [mean, std]));
}

const coinFlips = (g: Builder, parent: Value, shape: readonly Size[], chance: Value): Value =>
  ops.less(g, unitInterval(g, randomWords(g, parent, shape), "float32"), chance);

const bernoulliStep = lift("random.bernoulli", (g: Builder, parent: Value, asked: Size[], chance: Value) =>
  coinFlips(g, parent, widened(g, "random.bernoulli", asked, [chance]), chance),
);

/** Bools that are true with probability `p`. */
export function bernoulli(parent: Tensor, shape: ShapeLike = [], p: TensorLike = 0.5, ...extra: []): Tensor {
  requireNoMore("random.bernoulli", extra);
  const name = "random.bernoulli";
  return bernoulliStep(toTensor(name, parent), toShape(name, shape), parameters(name, parent, "float32", [p])[0]);
}

const randintStep = lift(
  "random.randint",
  (g: Builder, parent: Value, asked: Size[], [low, high]: Value[], dtype: DType) => {
    const words = joinWords(g, randomWords(g, parent, widened(g, "random.randint", asked, [low, high])));
    // The remainder of 64 bits favours small values by at most range / 2⁶⁴.
    const offset = ops.binary(g, "rem", words, g.cast(ops.sub(g, high, low), "uint64"));
    return g.cast(ops.add(g, g.cast(offset, "int64"), low), dtype);
  },
);

const isNumeric = (bound: TensorLike): bound is number | bigint =>
  typeof bound === "number" || typeof bound === "bigint";

/** Integers from `low`, up to but without `high`. They are int32 by default. */
export function randint(
  parent: Tensor,
  shape: ShapeLike,
  low: TensorLike,
  high: TensorLike,
  options?: { readonly dtype?: DType },
): Tensor {
  const name = "random.randint";
  const { dtype = "int32" } = optionsOf(name, options, { dtype: "any" });
  if (!isInteger(checkDType(name, dtype)))
    throw new TensorkilnError("dtype", `${name}: ${dtype} is not an integer dtype`);
  if (isNumeric(low) && isNumeric(high)) {
    const [least, greatest] = integerRange(dtype);
    if (!(low < high)) throw new TensorkilnError("argument", `${name}: there is no integer from ${low} up to ${high}`);
    if (low < least || high > greatest + 1n) {
      throw new TensorkilnError("dtype", `${name}: the integers from ${low} up to ${high} do not fit in ${dtype}`);
    }
  }
  return randintStep(
    toTensor(name, parent),
    toShape(name, shape),
    parameters(name, parent, "int64", [low, high]),
    dtype,
  );
}

/** The greatest logit, once Gumbel noise is added, is a draw from their softmax. */
const categoricalStep = lift("random.categorical", (g: Builder, parent: Value, logits: Value, axis: number) => {
  const scores = ops.widen(g, logits);
  const unit = ops.maximum(g, unitInterval(g, randomWords(g, parent, scores.shape), scores.dtype), 2 ** -64);
  return ops.argmax(g, ops.sub(g, scores, g.unary("log", g.unary("neg", g.unary("log", unit)))), axis);
});

/** One int32 class for each row of unnormalised log-probabilities. */
export function categorical(parent: Tensor, logits: TensorLike, axis = -1, ...extra: []): Tensor {
  requireNoMore("random.categorical", extra);
  return categoricalStep(
    toTensor("random.categorical", parent),
    promote("random.categorical", [logits], asFloat, deviceAmong("random.categorical", [parent]))[0],
    axis,
  );
}

const permutationStep = lift("random.permutation", (g: Builder, parent: Value, count: Size) =>
  ops.argsort(g, joinWords(g, randomWords(g, parent, [count])), 0, false),
);

/** The int32 numbers below `count`, shuffled. */
export function permutation(parent: Tensor, count: SizeLike, ...extra: []): Tensor {
  requireNoMore("random.permutation", extra);
  return permutationStep(toTensor("random.permutation", parent), toSize("random.permutation", count));
}

const dropoutStep = lift("random.dropout", (g: Builder, parent: Value, x: Value, rate: Value) => {
  const scale = g.cast(ops.reciprocal(g, ops.sub(g, 1, ops.where(g, ops.less(g, rate, 1), rate, 0))), x.dtype);
  return ops.where(g, coinFlips(g, parent, x.shape, g.cast(rate, "float32")), 0, ops.mul(g, x, scale));
});

/** Zeroes each element with probability `rate`, and scales the rest to keep the mean. */
export function dropout(parent: Tensor, x: TensorLike, rate: number, ...extra: []): Tensor {
  requireNoMore("random.dropout", extra);
  const name = "random.dropout";
  if (!(rate >= 0 && rate <= 1))
    throw new TensorkilnError("argument", `${name}: the rate must be from 0 to 1, not ${rate}`);
  const [values] = promote(name, [x], asFloat, deviceAmong(name, [parent]));
  return dropoutStep(
    toTensor(name, parent),
    values,
    parameters(name, parent, values.dtype === "float64" ? "float64" : "float32", [rate])[0],
  );
}
