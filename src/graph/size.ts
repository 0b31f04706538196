/**
 * Symbolic integers, used both for the sizes of axes and for the indices inside kernels.
 *
 * A size is a number or a polynomial in canonical form, so two sizes that these functions can prove equal have the
 * same key. There is no remainder: `x mod d` is `x - d·⌊x/d⌋`, so an index that is split and merged again cancels by
 * plain arithmetic. Import this module as a namespace: `sz.add(a, b)`.
 */

import { present } from "../error.ts";

export type Size = number | Polynomial;

export interface Polynomial {
  /** Sorted by key, with no zero coefficient. The constant is the term with no atoms. */
  readonly terms: readonly Term[];
  readonly key: string;
}

export interface Term {
  readonly coefficient: number;
  /** Sorted by key. An atom repeats for each power. */
  readonly atoms: readonly Atom[];
  /** Names the atoms alone. */
  readonly key: string;
}

export type Atom = Variable | Application;

/** An unknown that is at least `least`, which is never negative. An index is also less than `below`. */
export interface Variable {
  readonly kind: "variable";
  readonly key: string;
  readonly least: number;
  readonly below?: Size;
}

export interface Application {
  readonly kind: "floorDiv" | "min" | "max";
  readonly key: string;
  readonly left: Size;
  readonly right: Size;
}

/** The values of symbols in one run. */
export type Bindings = ReadonlyMap<string, number>;

/** A size that is known only at run time. The name is an identifier. */
export const symbol = (name: string, least = 0): Polynomial => ofAtom({ kind: "variable", key: name, least });

/** A position on an axis of the given size. */
export const index = (name: string, below: Size): Polynomial =>
  ofAtom({ kind: "variable", key: name, least: 0, below });

export const keyOf = (size: Size): string => (typeof size === "number" ? String(size) : size.key);

export const same = (a: Size, b: Size): boolean =>
  typeof a === "number" || typeof b === "number" ? a === b : a.key === b.key;

export const sameShape = (a: readonly Size[], b: readonly Size[]): boolean =>
  a.length === b.length && a.every((size, axis) => same(size, b[axis]));

export const formatShape = (shape: readonly Size[]): string => `[${shape.map(keyOf).join(", ")}]`;

/** The name of a size that is one bare symbol. */
export function nameOf(size: Size): string | undefined {
  const atom = soleAtom(size);
  return atom?.kind === "variable" ? atom.key : undefined;
}

export function add(a: Size, b: Size): Size {
  if (typeof a === "number" && typeof b === "number") return a + b;
  if (a === 0 || b === 0) return a === 0 ? b : a;
  return ofTerms([...termsOf(a), ...termsOf(b)]);
}

export function mul(a: Size, b: Size): Size {
  if (a === 0 || b === 0) return 0;
  if (typeof a === "number" && typeof b === "number") return a * b;
  if (a === 1 || b === 1) return a === 1 ? b : a;
  return ofTerms(termsOf(a).flatMap((x) => termsOf(b).map((y) => mulTerms(x, y))));
}

export const sub = (a: Size, b: Size): Size => add(a, mul(b, -1));
export const sum = (sizes: readonly Size[]): Size => ofTerms(sizes.flatMap(termsOf));
export const product = (sizes: readonly Size[]): Size => sizes.reduce(mul, 1);
export const ceilDiv = (a: Size, b: Size): Size => floorDiv(add(a, sub(b, 1)), b);
export const mod = (a: Size, b: Size): Size => sub(a, mul(b, floorDiv(a, b)));
export const roundUp = (a: Size, multiple: number): Size => mul(ceilDiv(a, multiple), multiple);

export function min(a: Size, b: Size): Size {
  if (provesNonNegative(sub(b, a))) return a;
  return provesNonNegative(sub(a, b)) ? b : applyCommutative("min", a, b);
}

export function max(a: Size, b: Size): Size {
  if (provesNonNegative(sub(a, b))) return a;
  return provesNonNegative(sub(b, a)) ? b : applyCommutative("max", a, b);
}

/** `⌊a / b⌋` for a divisor that is not negative. A divisor of 0 arises only in empty tensors, and never traps. */
export function floorDiv(a: Size, b: Size): Size {
  if (b === 1) return a;
  if (a === 0 || b === 0) return 0;
  if (typeof a === "number" && typeof b === "number") return Math.floor(a / b);
  const [quotient, remainder] = divide(a, b);
  if (provesBelow(remainder, b)) return quotient;
  return add(quotient, typeof b === "number" ? floorDivByNumber(remainder, b) : apply("floorDiv", remainder, b));
}

function floorDivByNumber(a: Size, divisor: number): Size {
  const carry = Math.floor(constantOf(a) / divisor);
  const rest = sub(a, carry * divisor);
  if (provesBelow(rest, divisor)) return carry;

  // ⌊(⌊x/c⌋ + k) / d⌋ = ⌊(x + k·c) / (c·d)⌋, which keeps a chain of strided layers one level deep.
  const inner = soleAtom(sub(rest, constantOf(rest)));
  if (inner?.kind === "floorDiv" && typeof inner.right === "number") {
    return add(carry, floorDiv(add(inner.left, constantOf(rest) * inner.right), inner.right * divisor));
  }
  // ⌊(g·x + y) / (g·d)⌋ = ⌊x/d⌋ when 0 ≤ y < g.
  for (const term of termsOf(rest)) {
    const common = gcd(Math.abs(term.coefficient), divisor);
    if (common === 1 || term.atoms.length === 0) continue;
    const [scaled, small] = divide(rest, common);
    const whole = Math.floor(constantOf(small) / common);
    if (provesBelow(sub(small, whole * common), common)) {
      return add(carry, floorDiv(add(scaled, whole), divisor / common));
    }
  }
  return add(carry, apply("floorDiv", rest, divisor));
}

/** Long division: `a = quotient·b + remainder`, where no term of the remainder is a multiple of `b`'s leading term. */
export function divide(a: Size, b: Size): readonly [quotient: Size, remainder: Size] {
  if (b === 0) return [0, a];
  // Graded lexicographic order is a monomial order, so the loop ends.
  const leading = termsOf(b).reduce((best, term) => (term.atoms.length > best.atoms.length ? term : best));
  let quotient: Size = 0;
  let remainder = a;
  for (;;) {
    const step = ofTerms(termsOf(remainder).flatMap((term) => divideTerm(term, leading) ?? []));
    if (step === 0) return [quotient, remainder];
    quotient = add(quotient, step);
    remainder = sub(remainder, mul(step, b));
  }
}

/** Whether `size ≥ 0` for all values of its symbols. False means "not proved". */
export function provesNonNegative(size: Size): boolean {
  if (typeof size === "number") return size >= 0;
  if (interval(size)[0] >= 0) return true;
  const least = extreme(size, -1);
  return least !== undefined && interval(least)[0] >= 0;
}

/** Whether `0 ≤ size < limit` for all values of their symbols. */
export const provesBelow = (size: Size, limit: Size): boolean =>
  provesNonNegative(size) && provesNonNegative(sub(sub(limit, 1), size));

/** A bound with the indices eliminated: from above for direction 1, from below for -1. */
function extreme(size: Size, direction: number): Size | undefined {
  const bounds: Size[] = [];
  for (const term of termsOf(size)) {
    let bound: Size = term.coefficient;
    for (const atom of term.atoms) {
      if (term.atoms.length > 1 && atomInterval(atom)[0] < 0) return undefined;
      const factor = atomExtreme(atom, direction * Math.sign(term.coefficient));
      if (factor === undefined) return undefined;
      bound = mul(bound, factor);
    }
    bounds.push(bound);
  }
  return sum(bounds);
}

function atomExtreme(atom: Atom, direction: number): Size | undefined {
  if (atom.kind === "variable") {
    if (atom.below === undefined) return ofAtom(atom);
    return direction > 0 ? sub(atom.below, 1) : atom.least;
  }
  if (atom.kind !== "floorDiv" || !hasIndex(atom.left)) return ofAtom(atom);
  const left = extreme(atom.left, direction);
  if (left === undefined) return undefined;
  // An index below n·d ends at n·d - 1, and ⌊-1/d⌋ is -1 wherever there is anything to index.
  const [quotient, remainder] = divide(left, atom.right);
  return remainder === -1 ? sub(quotient, 1) : floorDiv(left, atom.right);
}

export const hasIndex = (size: Size): boolean => variablesOf(size).some((variable) => variable.below !== undefined);

type Interval = readonly [least: number, greatest: number];

/** Numeric bounds, possibly infinite, by interval arithmetic. */
export function interval(size: Size): Interval {
  let [least, greatest] = [0, 0];
  for (const { coefficient, atoms } of termsOf(size)) {
    const [low, high] = atoms.map(atomInterval).reduce(mulIntervals, [coefficient, coefficient]);
    least += low;
    greatest += high;
  }
  return [least, greatest];
}

function atomInterval(atom: Atom): Interval {
  if (atom.kind === "variable") {
    return [atom.least, atom.below === undefined ? Infinity : Math.max(atom.least, interval(atom.below)[1] - 1)];
  }
  const [left, right] = [interval(atom.left), interval(atom.right)];
  if (atom.kind !== "floorDiv") return [Math[atom.kind](left[0], right[0]), Math[atom.kind](left[1], right[1])];
  if (typeof atom.right === "number") return [Math.floor(left[0] / atom.right), Math.floor(left[1] / atom.right)];
  return [Math.min(left[0], 0), Math.max(left[1], 0)];
}

function mulIntervals(a: Interval, b: Interval): Interval {
  const times = (x: number, y: number): number => (x === 0 || y === 0 ? 0 : x * y);
  const corners = [times(a[0], b[0]), times(a[0], b[1]), times(a[1], b[0]), times(a[1], b[1])];
  return [Math.min(...corners), Math.max(...corners)];
}

/** Replaces the variables for which `replacement` gives a size, and simplifies. */
export function substitute(size: Size, replacement: (variable: Variable) => Size | undefined): Size {
  if (typeof size === "number") return size;
  const replaceAtom = (atom: Atom): Size =>
    atom.kind === "variable"
      ? (replacement(atom) ?? ofAtom(atom))
      : { floorDiv, min, max }[atom.kind](substitute(atom.left, replacement), substitute(atom.right, replacement));
  return sum(size.terms.map((term) => term.atoms.map(replaceAtom).reduce(mul, term.coefficient)));
}

export const evaluate = (size: Size, bindings: Bindings): number =>
  evaluateWith(size, ({ key }) => present(bindings.get(key), `value of size ${key}`));

export function evaluateWith(size: Size, valueOfVariable: (variable: Variable) => number): number {
  if (typeof size === "number") return size;
  let total = 0;
  for (const term of size.terms) {
    let value = term.coefficient;
    for (const atom of term.atoms) {
      if (atom.kind === "variable") {
        value *= valueOfVariable(atom);
        continue;
      }
      const [left, right] = [evaluateWith(atom.left, valueOfVariable), evaluateWith(atom.right, valueOfVariable)];
      if (atom.kind === "floorDiv") value *= right === 0 ? 0 : Math.floor(left / right);
      else value *= Math[atom.kind](left, right);
    }
    total += value;
  }
  return total;
}

/** Every variable of a size, with repeats. */
export function variablesOf(size: Size): Variable[] {
  if (typeof size === "number") return [];
  return size.terms.flatMap((term) =>
    term.atoms.flatMap((atom) => (atom.kind === "variable" ? atom : [atom.left, atom.right].flatMap(variablesOf))),
  );
}

export const namesOf = (size: Size): string[] => variablesOf(size).map((variable) => variable.key);

export function termsOf(size: Size): readonly Term[] {
  if (typeof size !== "number") return size.terms;
  return size === 0 ? [] : [{ coefficient: size, atoms: [], key: "" }];
}

export function constantOf(size: Size): number {
  if (typeof size === "number") return size;
  return size.terms[0].atoms.length === 0 ? size.terms[0].coefficient : 0;
}

export const ofAtom = (atom: Atom): Polynomial => ({
  terms: [{ coefficient: 1, atoms: [atom], key: atom.key }],
  key: atom.key,
});

export function ofTerms(unsorted: readonly Term[]): Size {
  const terms: Term[] = [];
  for (const term of unsorted.toSorted(byKey)) {
    const like = terms.at(-1)?.key === term.key ? terms.pop() : undefined;
    const coefficient = term.coefficient + (like?.coefficient ?? 0);
    if (coefficient !== 0) terms.push(like ? { ...term, coefficient } : term);
  }
  if (terms.length === 0) return 0;
  if (terms.length === 1 && terms[0].atoms.length === 0) return terms[0].coefficient;
  return { terms, key: spell(terms) };
}

function spell(terms: readonly Term[]): string {
  const constantLast = terms[0].atoms.length === 0 ? [...terms.slice(1), terms[0]] : terms;
  let text = "";
  for (const { coefficient, key } of constantLast) {
    const magnitude = Math.abs(coefficient);
    if (text === "") text = coefficient < 0 ? "-" : "";
    else text += coefficient < 0 ? " - " : " + ";
    if (key === "") text += magnitude;
    else text += magnitude === 1 ? key : `${magnitude}*${key}`;
  }
  return text;
}

function soleAtom(size: Size): Atom | undefined {
  if (typeof size === "number" || size.terms.length !== 1) return undefined;
  const [{ coefficient, atoms }] = size.terms;
  return coefficient === 1 && atoms.length === 1 ? atoms[0] : undefined;
}

const apply = (kind: Application["kind"], left: Size, right: Size): Polynomial =>
  ofAtom({ kind, left, right, key: `${kind}(${keyOf(left)}, ${keyOf(right)})` });

const applyCommutative = (kind: "min" | "max", a: Size, b: Size): Polynomial =>
  keyOf(a) < keyOf(b) ? apply(kind, a, b) : apply(kind, b, a);

const termOf = (coefficient: number, atoms: readonly Atom[]): Term => ({
  coefficient,
  atoms,
  key: atoms.map((atom) => atom.key).join("*"),
});

function mulTerms(a: Term, b: Term): Term {
  const coefficient = a.coefficient * b.coefficient;
  if (a.atoms.length === 0 || b.atoms.length === 0) return { ...(a.atoms.length === 0 ? b : a), coefficient };
  return termOf(coefficient, [...a.atoms, ...b.atoms].sort(byKey));
}

function divideTerm(term: Term, divisor: Term): Term | undefined {
  if (term.coefficient % divisor.coefficient !== 0) return undefined;
  const atoms = [...term.atoms];
  for (const { key } of divisor.atoms) {
    const position = atoms.findIndex((atom) => atom.key === key);
    if (position < 0) return undefined;
    atoms.splice(position, 1);
  }
  return termOf(term.coefficient / divisor.coefficient, atoms);
}

const byKey = (a: { key: string }, b: { key: string }): number => (a.key < b.key ? -1 : Number(a.key > b.key));

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));
