/** Rules for arithmetic with a literal. Each keeps NaN, the infinities and the sign of zero. */

import { isFloat, isHalf } from "../graph/dtype.ts";
import { uniformValue, type Value } from "../graph/graph.ts";
import { binary, match, named } from "./pattern.ts";
import { type Rewriter, type Rule, rule } from "./rewrite.ts";

/** The float or small integer that a tensor repeats, or NaN. */
const literal = (x: Value): number => Number(uniformValue(x));

const like = (g: Rewriter, x: Value, value: number): Value => g.full(x.dtype, x.shape, value);

/** Within this factor of 1, a constant and its reciprocal are normal numbers in every float dtype. */
const MODERATE = 2 ** 14;
const isModerate = (value: number): boolean => Math.abs(value) <= MODERATE && Math.abs(value) >= 1 / MODERATE;

const QUOTIENT = binary("div", named("dividend"), named("divisor"));

export const ARITHMETIC_RULES: readonly Rule[] = [
  rule("a constant goes on the right", ["binary"], (g, { fn }, [a, b]) => {
    const commutes = fn === "add" || fn === "mul";
    return commutes && uniformValue(a) !== undefined && uniformValue(b) === undefined ? g.binary(fn, b, a) : undefined;
  }),

  rule("an identity does nothing", ["binary"], (_, { fn }, [x, y]) => {
    if (uniformValue(y) === undefined) return undefined;
    // -0 + 0 is 0, so for floats it is -0 that adds nothing.
    const identities: Partial<Record<typeof fn, number>> = {
      add: isFloat(x.dtype) ? -0 : 0,
      sub: 0,
      mul: 1,
      div: 1,
      pow: 1,
    };
    return Object.is(literal(y), identities[fn]) ? x : undefined;
  }),

  rule("a select on a constant has chosen", ["select"], (_, __, [condition, whenTrue, whenFalse]) =>
    uniformValue(condition) === undefined ? undefined : literal(condition) ? whenTrue : whenFalse,
  ),

  rule("a small power is a product", ["binary"], (g, { fn }, [x, y]) => {
    const exponent = fn === "pow" ? literal(y) : Number.NaN;
    if (exponent === 2) return g.binary("mul", x, x);
    if (!isFloat(x.dtype) || isHalf(x.dtype)) return undefined;
    if (exponent === 3) return g.binary("mul", g.binary("mul", x, x), x);
    if (exponent === -1) return g.binary("div", like(g, x, 1), x);
    if (Math.abs(exponent) !== 0.5) return undefined;
    // Unlike sqrt, pow takes -0 to 0 and -∞ to ∞.
    const root = g.select(
      g.compare("equal", x, like(g, x, -Infinity)),
      like(g, x, Infinity),
      g.unary("abs", g.unary("sqrt", x)),
    );
    return exponent > 0 ? root : g.binary("div", like(g, x, 1), root);
  }),

  rule("dividing by a power of two is an exact product", ["binary"], (g, { fn }, [x, y]) => {
    const divisor = fn === "div" && isFloat(x.dtype) ? literal(y) : Number.NaN;
    const exact = isModerate(divisor) && 2 ** Math.round(Math.log2(Math.abs(divisor))) === Math.abs(divisor);
    return exact ? g.binary("mul", x, like(g, x, 1 / divisor)) : undefined;
  }),

  // (x / a) · b becomes x · (b / a). Both round twice. A round b is left alone, since the first form may then be exact
  // on whole numbers, and a ≥ 1 means that x / a could not have overflowed.
  rule("a quotient that is scaled is one product", ["binary"], (g, { fn }, [x, y]) => {
    const quotient = fn === "mul" && isFloat(x.dtype) && !isHalf(x.dtype) ? match(QUOTIENT, x) : undefined;
    if (!quotient || !g.isUsedOnce(x)) return undefined;
    const [divisor, factor] = [literal(quotient.divisor), literal(y)];
    const isRound = Number.isInteger(factor * 1024);
    if (!(divisor >= 1 && isModerate(divisor) && isModerate(factor)) || isRound) return undefined;
    return g.binary("mul", quotient.dividend, like(g, x, factor / divisor));
  }),
];
