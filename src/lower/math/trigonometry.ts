/** Sine, cosine and arctangent. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { formatOf, polynomial, timesSignOf } from "./format.ts";
import { reduceAngle } from "./range-reduction.ts";
import { abs, bitsOf } from "./strict.ts";

export const sin = (b: SsaBuilder, x: Value): Value => timesSignOf(b, shiftedSine(b, x, 0), x);
export const cos = (b: SsaBuilder, x: Value): Value => shiftedSine(b, x, 1);

/** sin(|x| + quarters·π/2). */
function shiftedSine(b: SsaBuilder, x: Value, quarters: number): Value {
  const format = formatOf(x);
  const [turns, r] = reduceAngle(b, abs(b, x));
  const [quadrant, square] = [b.add(turns, quarters), b.mul(r, r)];
  const sine = b.fma(b.mul(r, square), polynomial(b, square, format.sin), r);
  const cosine = polynomial(b, square, [1, ...format.cos]);
  const unsigned = b.select(b.eq(b.and(quadrant, 1), 0), sine, cosine);
  return b.bitcast(b.xor(bitsOf(b, unsigned), b.shl(b.and(quadrant, 2), format.width - 2)), format.float);
}

/** Above 1, atan a = π/2 - atan(1/a). */
export function atan(b: SsaBuilder, x: Value): Value {
  const a = abs(b, x);
  const steep = b.lt(1, a);
  const t = b.div(b.min(a, 1), b.max(a, 1));
  const square = b.mul(t, t);
  const angle = b.fma(b.mul(t, square), polynomial(b, square, formatOf(x).atan), t);
  return timesSignOf(b, b.select(steep, b.sub(Math.PI / 2, angle), angle), x);
}
