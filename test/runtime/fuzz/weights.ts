/** Random operands of contractions, stored as real models store them: plain, quantised, packed or in 16 bits. */

import { countOf, fromElements } from "../../../src/graph/data.ts";
import { type DType, isFloat } from "../../../src/graph/dtype.ts";
import type { Value } from "../../../src/graph/graph.ts";
import type { Size } from "../../../src/graph/size.ts";
import { unpackBits } from "../../../src/ops/quantization.ts";
import type { Draft, Term } from "./draft.ts";

/** A constant of any bytes, or of the reduced range that some instructions need. Symbolic axes are repeated from 1. */
function bytes(d: Draft, dtype: DType, shape: readonly Size[]): Value {
  const fixed = shape.map((size) => (typeof size === "number" ? size : 1));
  const reach = dtype === "int8" ? d.random.pick([64, 64, 65, 128]) : 128;
  const element = (): number =>
    d.random.chance(0.3) ? d.random.pick([-reach, reach]) : d.random.integer(-reach, reach);
  const elements = Array.from({ length: countOf(fixed) }, element);
  return d.g.broadcast(d.g.constant(fromElements(dtype, fixed, elements)), shape);
}

/** The shape of a scale or zero point: one in all, one for each channel, or any. */
export function channels(d: Draft, shape: readonly Size[]): Size[] {
  const [axis, varying] = [d.random.integer(-1, shape.length - 1), d.random.pick([0, 0, 0, 0.5])];
  return shape.map((size, i) => (i === axis || d.random.chance(varying) ? size : 1));
}

/** Bytes as int32, less a zero point of any kind. */
export function centered(d: Draft, levels: Value): Value {
  const { g, random } = d;
  const { dtype, shape } = levels;
  if (random.chance(0.25)) return g.cast(levels, "int32");
  const own = channels(d, shape);
  const zero = random.pick([
    () => bytes(d, dtype, own),
    () => g.full(dtype, own, 0),
    () => d.input(dtype, own).value,
  ])();
  return g.binary("sub", g.cast(levels, "int32"), g.broadcast(g.cast(zero, "int32"), shape));
}

/** Floats from narrower constants. */
function widened(d: Draft, dtype: DType, shape: readonly Size[]): Term {
  const { g, random } = d;
  if (random.chance(0.3)) return d.as(d.constant(random.pick(["float16", "bfloat16"]), shape), dtype);
  const last = shape.at(-1);
  const inPairs = typeof last === "number" && last % 2 === 0 && random.chance(0.6);
  const narrow = random.pick(["int8", "uint8"] as const);
  const levels = inPairs
    ? unpackBits(g, bytes(d, "uint8", shape.with(-1, last / 2)), 4, narrow)
    : d.constant(narrow, shape).value;
  const small = g.cast(inPairs ? levels : d.with("and", levels, 15), dtype);
  // With pairs, each scale serves a block of neighbours.
  const scale = inPairs
    ? g.reshape(
        g.broadcast(d.constant(dtype, [...shape.with(-1, last / 2), 1]).value, [...shape.with(-1, last / 2), 2]),
        shape,
      )
    : g.broadcast(d.constant(dtype, channels(d, shape)).value, shape);
  return d.term(g.binary("mul", d.with("sub", small, 4), scale), 48);
}

function stored(d: Draft, dtype: DType, shape: readonly Size[]): Term {
  if (dtype === "int32" && d.random.chance(0.7)) {
    const narrow = d.random.pick(["int8", "uint8"] as const);
    return d.term(centered(d, d.random.chance(0.8) ? bytes(d, narrow, shape) : d.input(narrow, shape).value));
  }
  if (isFloat(dtype) && d.random.chance(0.25))
    return d.limited(widened(d, dtype, shape), dtype === "float32" ? 48 : 16);
  return d.random.chance(0.6) ? d.constant(dtype, shape) : d.input(dtype, shape);
}

/** Weights lie in memory in any order, and some are computed during the run. */
export function weight(d: Draft, dtype: DType, shape: readonly Size[]): Term {
  if (d.random.chance(0.2)) return d.limited(d.operand(dtype, shape), 16);
  const order = d.random.chance(0.3) ? d.random.shuffled([...shape.keys()]) : [...shape.keys()];
  const x = stored(
    d,
    dtype,
    order.map((axis) => shape[axis]),
  );
  return {
    ...x,
    value: d.g.transpose(
      x.value,
      shape.map((_, axis) => order.indexOf(axis)),
    ),
  };
}
