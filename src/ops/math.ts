/**
 * Elementwise functions that are no primitives. Where a formula selects between two forms, the form that is not chosen
 * gets a harmless argument, since an infinity there would turn the gradient into NaN.
 */

import type { Builder } from "../graph/builder.ts";
import { bytesOf, type DType, isFloat, kindOf } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import { broadcastAll } from "./broadcast.ts";
import { requireDomain } from "./checks.ts";
import {
  add,
  and,
  binary,
  div,
  equal,
  floatFormula,
  greater,
  less,
  maximum,
  minimum,
  mul,
  notEqual,
  or,
  sub,
  type ValueOrScalar,
  where,
  widen,
} from "./elementwise.ts";

export type UnaryOperation = (g: Builder, x: Value) => Value;

/** Defines a function of floats. */
export const floatFunction =
  (operation: string, formula: UnaryOperation): UnaryOperation =>
  (g, x) =>
    floatFormula(g, operation, x, (wide) => formula(g, wide));

export const isNan: UnaryOperation = (g, x) => notEqual(g, x, x);
export const isInf: UnaryOperation = (g, x) =>
  isFloat(x.dtype) ? equal(g, g.unary("abs", x), Infinity) : g.full("bool", x.shape, 0);
export const isBounded: UnaryOperation = (g, x) =>
  isFloat(x.dtype) ? less(g, g.unary("abs", x), Infinity) : g.full("bool", x.shape, 1);

export const bitcast = (g: Builder, x: Value, dtype: DType): Value => g.emit({ kind: "bitcast", dtype }, [x])[0];

const bitsOf: UnaryOperation = (g, x) => bitcast(g, x, `int${8 * bytesOf(x.dtype)}` as DType);

/** True for negative numbers, and for -0. */
export const signBit: UnaryOperation = (g, x) => less(g, isFloat(x.dtype) ? bitsOf(g, x) : x, 0);

/** The same values with no gradient, since none passes through an integer. */
export const stopGradient: UnaryOperation = (g, x) => (isFloat(x.dtype) ? bitcast(g, bitsOf(g, x), x.dtype) : x);

/** -1, 0 or 1, and NaN for NaN. */
export const sign: UnaryOperation = (g, x) => {
  requireDomain("sign", x, "number");
  const unit = sub(g, g.cast(greater(g, x, 0), x.dtype), g.cast(less(g, x, 0), x.dtype));
  return isFloat(x.dtype) ? where(g, isNan(g, x), Number.NaN, unit) : unit;
};

export const square: UnaryOperation = (g, x) => mul(g, x, x);

/** The root of a sum of squares. At 0 it has a kink, as `abs` does, and its gradient is 0 where that of `sqrt` is ∞. */
export const rootOfSquares: UnaryOperation = (g, x) => {
  const zero = equal(g, x, 0);
  return where(g, zero, 0, g.unary("sqrt", where(g, zero, 1, x)));
};

export const reciprocal: UnaryOperation = floatFunction("reciprocal", (g, x) => div(g, 1, x));
export const rsqrt: UnaryOperation = floatFunction("rsqrt", (g, x) => div(g, 1, g.unary("sqrt", x)));
export const log2: UnaryOperation = floatFunction("log2", (g, x) => div(g, g.unary("log", x), Math.LN2));
export const log10: UnaryOperation = floatFunction("log10", (g, x) => div(g, g.unary("log", x), Math.LN10));
export const tan: UnaryOperation = floatFunction("tan", (g, x) => div(g, g.unary("sin", x), g.unary("cos", x)));

/** √(1 - x) and √(1 + x). The root of their product would have the gradient ∞·0 at ±1. */
const rootsBeside = (g: Builder, x: Value): Value[] => [sub(g, 1, x), add(g, 1, x)].map((y) => g.unary("sqrt", y));

/** By the half angle, whose tangent stays finite. */
export const asin: UnaryOperation = floatFunction("asin", (g, x) => {
  const [below, above] = rootsBeside(g, x);
  return mul(g, g.unary("atan", div(g, x, add(g, mul(g, below, above), 1))), 2);
});

/** By the half angle, and acos(-x) = π - acos(x). */
export const acos: UnaryOperation = floatFunction("acos", (g, x) => {
  const negative = less(g, x, 0);
  const [below, above] = rootsBeside(g, g.select(negative, g.unary("neg", x), x));
  const angle = mul(g, g.unary("atan", div(g, below, above)), 2);
  return g.select(negative, sub(g, Math.PI, angle), angle);
});

/** From here on, e⁻ˣ is nothing beside eˣ even in float64. */
const STEEP = 20;

export const sinh: UnaryOperation = floatFunction("sinh", (g, x) =>
  odd(g, x, (magnitude) => {
    const steep = greater(g, magnitude, STEEP);
    // eˣ/2 as a product of two roots overflows no sooner than the result does.
    const root = g.unary("exp", mul(g, where(g, steep, magnitude, 0), 0.5));
    const excess = g.unary("expm1", where(g, steep, 0, magnitude));
    const moderate = mul(g, add(g, excess, div(g, excess, add(g, excess, 1))), 0.5);
    return g.select(steep, mul(g, mul(g, root, 0.5), root), moderate);
  }),
);

export const cosh: UnaryOperation = floatFunction("cosh", (g, x) => {
  const [up, down] = [0.5, -0.5].map((half) => g.unary("exp", mul(g, x, half)));
  return add(g, mul(g, mul(g, up, 0.5), up), mul(g, mul(g, down, 0.5), down));
});

/** From here on, x² ± 1 is x² even in float64. */
const HUGE = 2 ** 28;

/** log(2x) for a huge `x`, whose square could overflow, and otherwise `moderate(x)`. */
function inverseHyperbolic(g: Builder, x: Value, moderate: (x: Value) => Value): Value {
  const huge = greater(g, x, HUGE);
  return where(g, huge, add(g, g.unary("log", where(g, huge, x, 2)), Math.LN2), moderate(where(g, huge, 2, x)));
}

/** Extends a formula for x ≥ 0 to an odd function. */
function odd(g: Builder, x: Value, formula: (magnitude: Value) => Value): Value {
  const negative = signBit(g, x);
  const reflect = (value: Value): Value => g.select(negative, g.unary("neg", value), value);
  return reflect(formula(reflect(x)));
}

export const asinh: UnaryOperation = floatFunction("asinh", (g, x) =>
  odd(g, x, (magnitude) =>
    inverseHyperbolic(g, magnitude, (a) => {
      const root = g.unary("sqrt", add(g, square(g, a), 1));
      return g.unary("log1p", add(g, a, div(g, square(g, a), add(g, root, 1))));
    }),
  ),
);

export const acosh: UnaryOperation = floatFunction("acosh", (g, x) =>
  inverseHyperbolic(g, x, (a) => {
    const excess = sub(g, a, 1);
    return g.unary("log1p", add(g, excess, mul(g, g.unary("sqrt", excess), g.unary("sqrt", add(g, a, 1)))));
  }),
);

export const atanh: UnaryOperation = floatFunction("atanh", (g, x) =>
  mul(g, sub(g, g.unary("log1p", x), g.unary("log1p", g.unary("neg", x))), 0.5),
);

export function atan2(g: Builder, ordinate: Value, abscissa: Value): Value {
  const [y, x] = broadcastAll(g, "atan2", [ordinate, abscissa]).map((value) => widen(g, value));
  requireDomain("atan2", y, "float");
  const angle = odd(g, y, (height) => {
    const leftward = signBit(g, x);
    const width = g.select(leftward, g.unary("neg", x), x);
    const steep = greater(g, height, width);
    const [near, far] = [g.select(steep, width, height), g.select(steep, height, width)];
    // 0/0 counts as 0, and ∞/∞ as 1. Neither has a gradient.
    const [atOrigin, atInfinity] = [equal(g, far, 0), and(g, isInf(g, near), isInf(g, far))];
    const rise = where(g, and(g, atOrigin, equal(g, near, 0)), 0, where(g, atInfinity, 1, near));
    const ratio = div(g, rise, where(g, or(g, atOrigin, atInfinity), 1, far));
    const slope = g.unary("atan", ratio);
    const acute = g.select(steep, sub(g, Math.PI / 2, slope), slope);
    return g.select(leftward, sub(g, Math.PI, acute), acute);
  });
  return g.cast(angle, ordinate.dtype);
}

/** log(eᵃ + eᵇ). It selects, since the kinks of `max` and `abs` would lose the curvature where a = b. */
export function logAddExp(g: Builder, a: Value, b: Value): Value {
  return floatFormula(g, "logaddexp", a, (x) => {
    const y = widen(g, b);
    const rising = less(g, x, y);
    const [low, high] = [where(g, rising, x, y), where(g, rising, y, x)];
    const gap = where(g, and(g, equal(g, x, y), isInf(g, x)), 0, sub(g, low, high));
    return add(g, high, g.unary("log1p", g.unary("exp", gap)));
  });
}

/** The truncated remainder, and where its sign is not the divisor's, so that flooring would give another. */
function truncatedRemainder(g: Builder, a: Value, b: Value): [remainder: Value, opposed: Value] {
  const remainder = binary(g, "rem", a, b);
  const against = (x: Value, y: Value): Value => and(g, less(g, x, 0), greater(g, y, 0));
  return [remainder, or(g, against(remainder, b), against(b, remainder))];
}

/** The remainder with the divisor's sign, as Python's `%`. */
export function floorMod(g: Builder, a: Value, b: Value): Value {
  if (kindOf(a.dtype) === "unsigned") return binary(g, "rem", a, b);
  const [remainder, opposed] = truncatedRemainder(g, a, b);
  return g.select(opposed, add(g, remainder, b), remainder);
}

/** The quotient that goes with `floorMod`, as Python's `//`. */
export function floorDivide(g: Builder, a: Value, b: Value): Value {
  if (kindOf(a.dtype) === "unsigned") return div(g, a, b);
  const [x, y] = [widen(g, a), widen(g, b)];
  const [remainder, opposed] = truncatedRemainder(g, x, y);
  const borrow = g.cast(opposed, x.dtype);
  if (!isFloat(a.dtype)) return sub(g, div(g, x, y), borrow);
  // Flooring x/y would be wrong where that quotient rounds up to a whole number, as 1/0.1 does.
  const quotient = sub(g, g.unary("round", div(g, sub(g, x, remainder), y)), borrow);
  // Flooring x/y is right for a divisor of zero, though, and gives a quotient of zero its sign.
  return g.cast(
    where(g, or(g, equal(g, y, 0), equal(g, quotient, 0)), g.unary("floor", div(g, x, y)), quotient),
    a.dtype,
  );
}

/** NaN propagates, and `high` wins where the bounds cross. */
export function clip(g: Builder, x: Value, low: ValueOrScalar | undefined, high: ValueOrScalar | undefined): Value {
  const raised = low === undefined ? x : maximum(g, x, low);
  return high === undefined ? raised : minimum(g, raised, high);
}
