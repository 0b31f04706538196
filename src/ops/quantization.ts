/** Integers that stand for reals: `real = (integer - zero) · scale`. The parameters broadcast to the integers. */

import type { Builder } from "../graph/builder.ts";
import type { DType } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import { add, binary, div, mul, sub, widen } from "./elementwise.ts";
import { flatten, unsqueeze } from "./layout.ts";
import { bitcast, clip } from "./math.ts";

/** `x - zero`, in a dtype that holds it. */
export const centered = (g: Builder, x: Value, zero: Value | undefined, dtype: DType): Value =>
  zero ? sub(g, g.cast(x, dtype), g.cast(zero, dtype)) : g.cast(x, dtype);

/** The result has the dtype of the scale. */
export function dequantize(g: Builder, x: Value, scale: Value, zero: Value | undefined): Value {
  const factor = widen(g, scale);
  return g.cast(mul(g, centered(g, x, zero, factor.dtype), factor), scale.dtype);
}

/** Rounds ties to even, and saturates to `dtype`, or to its lowest `bits`. */
export function quantize(
  g: Builder,
  x: Value,
  scale: Value,
  zero: Value | undefined,
  dtype: DType,
  bits?: number,
): Value {
  const steps = widen(g, g.unary("round", div(g, g.cast(x, scale.dtype), scale)));
  const levels = zero ? add(g, steps, g.cast(zero, steps.dtype)) : steps;
  if (bits === undefined) return g.cast(levels, dtype);
  const least = dtype === "int8" ? -(2 ** (bits - 1)) : 0;
  return g.cast(clip(g, levels, least, least + 2 ** bits - 1), dtype);
}

/** Widens the integers of `bits` bits that the last axis of a uint8 tensor packs, lowest bits first. */
export function unpackBits(g: Builder, packed: Value, bits: number, dtype: "int8" | "uint8"): Value {
  const typed = (bytes: Value): Value => (dtype === "int8" ? bitcast(g, bytes, dtype) : bytes);
  if (bits === 8) return typed(packed);
  // Each integer goes to the top of the byte and back down, which extends its sign or clears the rest. It changes
  // type only then, or a compiler would store a second copy of the packed bytes.
  const lifts = sub(g, 8 - bits, mul(g, g.iota("uint8", 8 / bits), bits));
  const lifted = binary(g, "shiftLeft", unsqueeze(g, packed, -1), lifts);
  return flatten(g, binary(g, "shiftRight", typed(lifted), 8 - bits), -2);
}
