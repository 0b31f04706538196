/** C's `fmod`, for scalars. */

import type { SsaBuilder } from "../../ssa/builder.ts";
import { isGpu } from "../../ssa/shader.ts";
import type { Value } from "../../ssa/ssa.ts";
import { formatOf, timesSignOf } from "./format.ts";
import { abs, less } from "./strict.ts";

/** Long division in binary. Each step takes away a number that is at least half of what is left, which is exact. */
export function floatRemainder(b: SsaBuilder, x: Value, y: Value): Value {
  const [dividend, divisor] = [abs(b, x), abs(b, y)];
  // A GPU that reads a subnormal divisor as 0 would double it for ever.
  const { bias, fractionBits } = formatOf(x);
  const zero = isGpu(b.target) ? 2 ** (1 - bias) - 2 ** (1 - bias - fractionBits) : 0;
  const defined = b.and(less(b, dividend, Infinity), less(b, zero, divisor));
  const fits = (multiple: Value): Value => b.le(multiple, dividend);
  const double = ([multiple]: readonly Value[]): { next: Value[]; repeat: Value } => {
    const doubled = b.add(multiple, multiple);
    return { next: [doubled], repeat: fits(b.add(doubled, doubled)) };
  };
  const subtract = ([rest, multiple]: readonly Value[]): { next: Value[]; repeat: Value } => ({
    next: [b.select(b.le(multiple, rest), b.sub(rest, multiple), rest), b.mul(multiple, 0.5)],
    repeat: b.lt(divisor, multiple),
  });
  const [greatest] = b.loop([divisor], double, b.and(defined, fits(b.add(divisor, divisor))));
  const [remainder] = b.loop([dividend, greatest], subtract, defined);
  return b.select(defined, timesSignOf(b, remainder, x), NaN);
}
