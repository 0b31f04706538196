/**
 * The partial derivatives of the elementwise functions. Each rule multiplies `t` by its derivative. A diagonal Jacobian
 * is its own transpose, so `t` may be a tangent or a cotangent.
 */

import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import type { BinaryFunction, UnaryFunction } from "../graph/primitives.ts";
import { add, byFace, cube, div, equal, isNan, mul, or, sign, square, sub, where } from "../ops/index.ts";

/** `y` is the function's result. `null` stands for a derivative of zero. */
type UnaryPartial = ((g: Builder, t: Value, x: Value, y: Value) => Value) | null;
type BinaryPartial = ((g: Builder, t: Value, a: Value, b: Value, y: Value) => Value) | null;

export const UNARY_PARTIALS: Readonly<Record<UnaryFunction, UnaryPartial>> = {
  neg: (g, t) => g.unary("neg", t),
  abs: (g, t, x) => mul(g, t, sign(g, x)),
  not: null,
  floor: null,
  ceil: null,
  trunc: null,
  round: null,
  sqrt: (g, t, _, y) => div(g, t, mul(g, y, 2)),
  exp: (g, t, _, y) => mul(g, t, y),
  expm1: (g, t, x) => mul(g, t, g.unary("exp", x)),
  log: (g, t, x) => div(g, t, x),
  log1p: (g, t, x) => div(g, t, add(g, x, 1)),
  sin: (g, t, x) => mul(g, t, g.unary("cos", x)),
  cos: (g, t, x) => g.unary("neg", mul(g, t, g.unary("sin", x))),
  atan: (g, t, x) => div(g, t, add(g, square(g, x), 1)),
  tanh: (g, t, _, y) => mul(g, t, sub(g, 1, square(g, y))),
  sigmoid: (g, t, _, y) => mul(g, t, mul(g, y, sub(g, 1, y))),
  erf: (g, t, x) => mul(g, t, mul(g, g.unary("exp", g.unary("neg", square(g, x))), 2 / Math.sqrt(Math.PI))),
};

/** Where `x` is the `extreme` that a maximum or minimum chose. NaN propagates, so it is always chosen. */
export const wins = (g: Builder, x: Value, extreme: Value): Value => or(g, equal(g, x, extreme), isNan(g, x));

const share = (g: Builder, t: Value, own: Value, rival: Value, y: Value): Value =>
  where(g, wins(g, own, y), where(g, wins(g, rival, y), mul(g, t, 0.5), t), 0);

const EXTREME: readonly [BinaryPartial, BinaryPartial] = [share, (g, t, a, b, y) => share(g, t, b, a, y)];

export const BINARY_PARTIALS: Readonly<Record<BinaryFunction, readonly [BinaryPartial, BinaryPartial]>> = {
  add: [(_, t) => t, (_, t) => t],
  sub: [(_, t) => t, (g, t) => g.unary("neg", t)],
  mul: [(g, t, _, b) => mul(g, t, b), (g, t, a) => mul(g, t, a)],
  div: [(g, t, _, b) => div(g, t, b), (g, t, _, b, y) => g.unary("neg", mul(g, t, div(g, y, b)))],
  rem: [(_, t) => t, (g, t, a, b, y) => mul(g, t, g.unary("round", div(g, sub(g, y, a), b)))],
  // Both formulas would give 0·∞ at a base of 0, where a⁰ is flat in a and 0ᵇ is flat in b.
  pow: [
    (g, t, a, b) => {
      const base = where(g, g.binary("and", equal(g, a, 0), equal(g, b, 0)), 1, a);
      return mul(g, t, mul(g, b, g.binary("pow", base, sub(g, b, 1))));
    },
    (g, t, a, _, y) => mul(g, t, mul(g, y, g.unary("log", where(g, equal(g, a, 0), 1, a)))),
  ],
  max: EXTREME,
  min: EXTREME,
  and: [null, null],
  or: [null, null],
  xor: [null, null],
  shiftLeft: [null, null],
  shiftRight: [null, null],
};

/** Of a cube map's `coordinate`, which is minor / (2·|major|) + ½, by one axis of the direction. The face stays put. */
export function cubePartial(
  g: Builder,
  t: Value,
  part: "s" | "t",
  direction: readonly Value[],
  coordinate: Value,
  axis: number,
): Value {
  const face = cube(g, "face", direction);
  const slope = byFace(g, face, ({ major, [part]: minor }) => {
    if (axis === major[0]) return mul(g, sub(g, 0.5, coordinate), major[1]);
    return g.full(t.dtype, t.shape, axis === minor[0] ? minor[1] / 2 : 0);
  });
  const major = byFace(g, face, (axes) => direction[axes.major[0]]);
  return mul(g, t, div(g, slope, g.unary("abs", major)));
}
