/** Sizes and indices as SSA. */

import { present } from "../error.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { SsaBuilder } from "../ssa/builder.ts";
import type { ScalarType, Value } from "../ssa/ssa.ts";

/** Gives the value of each variable, and of any other atom that it has at hand. */
export type Lookup = (atom: sz.Atom) => Value | undefined;

export const lowerSize = (b: SsaBuilder, size: Size, lookup: Lookup, type: ScalarType = b.target.word): Value =>
  b.add(addTerms(b, b.constant(type, 0), size, 1, lookup), sz.constantOf(size));

/** In 64 bits on every target, from the variables alone. Offsets and lengths fit a word, but other sizes, and steps on the way, need not. */
export const lowerWideSize = (b: SsaBuilder, size: Size, lookup: Lookup): Value =>
  lowerSize(
    b,
    size,
    (atom) => (atom.kind === "variable" ? b.convert(present(lookup(atom), atom.key), "i64") : undefined),
    "i64",
  );

/**
 * `start + scale·size`, without the constant term. What changes least often is combined first, so that the builder can
 * hoist it.
 */
export function addTerms(b: SsaBuilder, start: Value, size: Size, scale: number, lookup: Lookup): Value {
  const terms = sz.termsOf(size);
  const addends = [start];
  for (let i = 0; i < terms.length; i++) {
    const { coefficient, atoms } = terms[i];
    if (atoms.length === 0) continue;
    const factors = byDepth(atoms.map((atom) => lowerAtom(b, atom, lookup, start.type)));
    addends.push(factors.reduce(b.mul, b.constant(start.type, coefficient * scale)));
  }
  return byDepth(addends).reduce(b.add);
}

const byDepth = (values: Value[]): Value[] => (values.length > 1 ? values.sort((x, y) => x.depth - y.depth) : values);

function lowerAtom(b: SsaBuilder, atom: sz.Atom, lookup: Lookup, type: ScalarType): Value {
  const given = lookup(atom);
  if (given || atom.kind === "variable") return present(given, atom.key);
  // Sums and products may wrap on the way to a result that fits, but the operands of an atom may not.
  if (type === "i32" && !sz.hasIndex(sz.ofAtom(atom)))
    return b.convert(lowerWideSize(b, sz.ofAtom(atom), lookup), type);
  const [left, right] = [lowerSize(b, atom.left, lookup, type), lowerSize(b, atom.right, lookup, type)];
  if (atom.kind !== "floorDiv") return b.arithmetic(atom.kind, left, right);
  if (type === "f64") return b.unary("floor", b.div(left, b.max(right, 1)));
  if (typeof atom.right === "number" && Number.isInteger(Math.log2(atom.right)))
    return b.shr(left, Math.log2(atom.right));
  const divisor = b.max(right, 1);
  if (sz.interval(atom.left)[0] >= 0) return b.div(left, divisor);
  return b.div(b.select(b.lt(left, 0), b.sub(left, b.sub(divisor, 1)), left), divisor);
}
