/** Floats of one byte. A graph holds them in float32, and widens stored ones by arithmetic, which vectorises. */

import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import * as ops from "../ops/index.ts";
import type { Float8 } from "./element-types.ts";

const FRACTION_BITS_OF_FLOAT32 = 23;

function greatestOf({ fractionBits, bias, reserved }: Float8): number {
  const bits = { exponent: 0x7f - 2 ** fractionBits, magnitude: 0x7e, "negative zero": 0x7f }[reserved];
  return 2 ** ((bits >> fractionBits) - bias) * (1 + (bits % 2 ** fractionBits) / 2 ** fractionBits);
}

export function widenFloat8(g: Builder, bytes: Value, format: Float8): Value {
  const { fractionBits, bias, reserved } = format;
  const bits = g.cast(bytes, "int32");
  const magnitude = ops.and(g, bits, 0x7f);
  const rebiased = ops.add(g, magnitude, (127 - bias) << fractionBits);
  const normal = ops.bitcast(
    g,
    ops.binary(g, "shiftLeft", rebiased, FRACTION_BITS_OF_FLOAT32 - fractionBits),
    "float32",
  );
  const subnormal = ops.mul(g, g.cast(magnitude, "float32"), 2 ** (1 - bias - fractionBits));
  let size = ops.where(g, ops.less(g, magnitude, 2 ** fractionBits), subnormal, normal);
  const infinity = 0x80 - 2 ** fractionBits;
  if (reserved === "exponent") size = ops.where(g, ops.equal(g, magnitude, infinity), Infinity, size);
  const isNan =
    reserved === "negative zero"
      ? ops.equal(g, bits, 0x80)
      : ops.less(g, reserved === "exponent" ? infinity : 0x7e, magnitude);
  return ops.where(g, isNan, Number.NaN, ops.where(g, ops.less(g, bits, 0x80), size, g.unary("neg", size)));
}

/** To the nearest value of the format, and a tie to the even one. What is too large saturates, or else is infinite or NaN. */
export function roundToFloat8(g: Builder, given: Value, format: Float8, saturates: boolean): Value {
  const x = g.cast(given, "float32");
  const greatest = greatestOf(format);
  const bounded = ops.clip(g, x, -2 * greatest, 2 * greatest);
  const power = ops.bitcast(
    g,
    ops.and(g, ops.bitcast(g, bounded, "int32"), 0xff << FRACTION_BITS_OF_FLOAT32),
    "float32",
  );
  const step = ops.mul(g, ops.maximum(g, power, 2 ** (1 - format.bias)), 2 ** -format.fractionBits);
  const rounded = ops.mul(g, g.unary("round", ops.div(g, bounded, step)), step);
  if (saturates) return ops.clip(g, rounded, -greatest, greatest);
  const beyond = ops.mul(g, rounded, format.reserved === "exponent" ? Infinity : Number.NaN);
  return ops.where(g, ops.less(g, greatest, g.unary("abs", rounded)), beyond, rounded);
}
