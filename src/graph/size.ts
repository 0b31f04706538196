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

/** Numeric bounds, possibly infinite. */
interface Bounded {
  readonly least: number;
  readonly greatest: number;
}

/** An unknown that is never negative. An index is also less than `below`. */
export interface Variable extends Bounded {
  readonly kind: "variable";
  /** A `size` is known before a run starts, `data` only once the run has computed it, and an `index` belongs to a loop. */
  readonly role: "size" | "data" | "index";
  readonly key: string;
  readonly below: Size | undefined;
}

export interface Application extends Bounded {
  readonly kind: "floorDiv" | "min" | "max";
  readonly key: string;
  readonly left: Size;
  readonly right: Size;
}

const NONE: readonly never[] = [];

/** The values of symbols in one run. */
export type Bindings = ReadonlyMap<string, number>;

/** A size that is known only once there is a call. The name is an identifier. */
export const symbol = (name: string, least = 0): Polynomial =>
  ofAtom({ kind: "variable", role: "size", key: name, least, greatest: Infinity, below: undefined });

/** A size that depends on the elements of a tensor. */
export const dataSymbol = (name: string): Polynomial =>
  ofAtom({ kind: "variable", role: "data", key: name, least: 0, greatest: Infinity, below: undefined });

/** Whether a user's name for an axis can be a symbol's: it must not look like arithmetic, or start with our own `_`. */
export const canNameSymbol = (name: string): boolean => /^[a-z]\w*$/i.test(name);

/** A position on an axis of the given size. */
export const index = (name: string, below: Size): Polynomial =>
  ofAtom({ kind: "variable", role: "index", key: name, least: 0, greatest: Math.max(0, bound(below, 1) - 1), below });

export const keyOf = (size: Size): string => (typeof size === "number" ? String(size) : size.key);

export const same = (a: Size, b: Size): boolean =>
  typeof a === "number" || typeof b === "number" ? a === b : a.key === b.key;

export function sameShape(a: readonly Size[], b: readonly Size[]): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis] && !same(a[axis], b[axis])) return false;
  return true;
}

export const formatShape = (shape: readonly Size[]): string => `[${shape.map(keyOf).join(", ")}]`;

/** The name of a size that is one bare symbol. */
export function nameOf(size: Size): string | undefined {
  const atom = soleAtom(size);
  return atom?.kind === "variable" ? atom.key : undefined;
}

export function add(a: Size, b: Size): Size {
  if (typeof a === "number" && typeof b === "number") return a + b;
  if (a === 0 || b === 0) return a === 0 ? b : a;
  return ofSorted(merge(termsOf(a), termsOf(b), 1));
}

export function sub(a: Size, b: Size): Size {
  if (b === 0) return a;
  if (typeof a === "number" && typeof b === "number") return a - b;
  return a === b ? 0 : ofSorted(merge(termsOf(a), termsOf(b), -1));
}

export function mul(a: Size, b: Size): Size {
  if (a === 0 || b === 0) return 0;
  if (typeof b === "number") return typeof a === "number" ? a * b : b === 1 ? a : ofSorted(merge(NONE, a.terms, b));
  if (typeof a === "number") return mul(b, a);
  let terms: readonly Term[] = NONE;
  for (const x of a.terms) for (const y of b.terms) terms = merge(terms, [mulTerms(x, y)], 1);
  return ofSorted(terms);
}

export const sum = (sizes: readonly Size[]): Size =>
  ofSorted(sizes.reduce((terms: readonly Term[], size) => merge(terms, termsOf(size), 1), NONE));
export const product = (sizes: readonly Size[]): Size => sizes.reduce(mul, 1);
export const ceilDiv = (a: Size, b: Size): Size => floorDiv(add(a, sub(b, 1)), b);
export const mod = (a: Size, b: Size): Size => sub(a, mul(b, floorDiv(a, b)));
export const roundUp = (a: Size, multiple: number): Size => mul(ceilDiv(a, multiple), multiple);

export function min(a: Size, b: Size): Size {
  if (typeof a === "number" && typeof b === "number") return a <= b ? a : b;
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
  if (typeof b === "number") return divideByNumber(a, b);
  // Graded lexicographic order is a monomial order, so the loop ends.
  const leading = termsOf(b).reduce((best, term) => (term.atoms.length > best.atoms.length ? term : best));
  let quotient: Size = 0;
  let remainder = a;
  for (;;) {
    const multiples = termsOf(remainder).map((term) => divideTerm(term, leading));
    const step = ofTerms(multiples.filter((term) => term !== undefined));
    if (step === 0) return [quotient, remainder];
    quotient = add(quotient, step);
    remainder = sub(remainder, mul(step, b));
  }
}

function divideByNumber(a: Size, divisor: number): readonly [quotient: Size, remainder: Size] {
  const quotient: Term[] = [];
  const remainder: Term[] = [];
  for (const term of termsOf(a)) {
    if (term.coefficient % divisor === 0) quotient.push(withCoefficient(term, term.coefficient / divisor));
    else remainder.push(term);
  }
  return [ofSorted(quotient), quotient.length === 0 ? a : ofSorted(remainder)];
}

/** Whether `size ≥ 0` for all values of its symbols. False means "not proved". */
export function provesNonNegative(size: Size): boolean {
  if (typeof size === "number") return size >= 0;
  if (bound(size, -1) >= 0) return true;
  const least = hasIndex(size) ? extreme(size, -1) : undefined;
  return least !== undefined && bound(least, -1) >= 0;
}

/** Whether `0 ≤ size < limit` for all values of their symbols. */
export const provesBelow = (size: Size, limit: Size): boolean =>
  provesNonNegative(size) && provesNonNegative(sub(sub(limit, 1), size));

/** A bound with the indices eliminated: from above for direction 1, from below for -1. */
function extreme(size: Size, direction: number): Size | undefined {
  let total: readonly Term[] = NONE;
  for (const { coefficient, atoms } of termsOf(size)) {
    let factors: Size = 1;
    for (const atom of atoms) {
      if (atoms.length > 1 && atom.least < 0) return undefined;
      const factor = atomExtreme(atom, direction * Math.sign(coefficient));
      if (factor === undefined) return undefined;
      factors = mul(factors, factor);
    }
    total = merge(total, termsOf(factors), coefficient);
  }
  return ofSorted(total);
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

const isIndex = (variable: Variable): boolean => variable.role === "index";

export const hasIndex = (size: Size): boolean => someVariable(size, isIndex);

export const dependsOnData = (size: Size): boolean => someVariable(size, ({ role }) => role === "data");

/** Numeric bounds, possibly infinite, by interval arithmetic. */
export const interval = (size: Size): readonly [least: number, greatest: number] => [bound(size, -1), bound(size, 1)];

/** One end of the interval: the upper for direction 1, the lower for -1. */
function bound(size: Size, direction: number): number {
  if (typeof size === "number") return size;
  const { terms } = size;
  let total = 0;
  for (let i = 0; i < terms.length; i++) {
    const { coefficient, atoms } = terms[i];
    if (atoms.length === 0) {
      total += coefficient;
      continue;
    }
    const factors = atoms.length === 1 ? atoms[0] : atoms.reduce<Bounded>(mulBounds, { least: 1, greatest: 1 });
    total += coefficient * (coefficient * direction > 0 ? factors.greatest : factors.least);
  }
  return total;
}

const times = (x: number, y: number): number => (x === 0 || y === 0 ? 0 : x * y);

function mulBounds(a: Bounded, b: Bounded): Bounded {
  if (a.least >= 0 && b.least >= 0) return { least: a.least * b.least, greatest: times(a.greatest, b.greatest) };
  const corners = [a.least, a.greatest].flatMap((x) => [times(x, b.least), times(x, b.greatest)]);
  return { least: Math.min(...corners), greatest: Math.max(...corners) };
}

function boundOfApplication(kind: Application["kind"], left: Size, right: Size, direction: number): number {
  const end = bound(left, direction);
  if (kind !== "floorDiv") return Math[kind](end, bound(right, direction));
  if (typeof right === "number") return Math.floor(end / right);
  return direction > 0 ? Math.max(end, 0) : Math.min(end, 0);
}

type Replacement = (variable: Variable) => Size | undefined;

/** Replaces the variables for which `replacement` gives a size, and simplifies. */
export function substitute(size: Size, replacement: Replacement): Size {
  if (typeof size === "number") return size;
  const { terms } = size;
  const kept: Term[] = [];
  let replaced: readonly Term[] = NONE;
  for (let i = 0; i < terms.length; i++) {
    const factors = substituteAtoms(terms[i].atoms, replacement);
    if (factors === undefined) kept.push(terms[i]);
    else replaced = merge(replaced, termsOf(factors), terms[i].coefficient);
  }
  return kept.length === terms.length ? size : ofSorted(merge(kept, replaced, 1));
}

/** The product of the atoms' replacements, or undefined if none changes. */
function substituteAtoms(atoms: readonly Atom[], replacement: Replacement): Size | undefined {
  if (atoms.length <= 1) return atoms.length === 0 ? undefined : substituteAtom(atoms[0], replacement);
  const factors = atoms.map((atom) => substituteAtom(atom, replacement));
  if (factors.every((factor) => factor === undefined)) return undefined;
  return product(factors.map((factor, i) => factor ?? ofAtom(atoms[i])));
}

function substituteAtom(atom: Atom, replacement: Replacement): Size | undefined {
  if (atom.kind === "variable") {
    const size = replacement(atom);
    return size === undefined || soleAtom(size) === atom ? undefined : size;
  }
  const left = substitute(atom.left, replacement);
  const right = substitute(atom.right, replacement);
  return left === atom.left && right === atom.right ? undefined : { floorDiv, min, max }[atom.kind](left, right);
}

export const evaluate = (size: Size, bindings: Bindings): number =>
  evaluateWith(size, ({ key }) => bindings.get(key) ?? present<number>(undefined, `value of size ${key}`));

export function evaluateWith(size: Size, valueOfVariable: (variable: Variable) => number): number {
  if (typeof size === "number") return size;
  const { terms } = size;
  let total = 0;
  for (let i = 0; i < terms.length; i++) {
    const { coefficient, atoms } = terms[i];
    let value = coefficient;
    for (let j = 0; j < atoms.length; j++) value *= evaluateAtom(atoms[j], valueOfVariable);
    total += value;
  }
  return total;
}

function evaluateAtom(atom: Atom, valueOfVariable: (variable: Variable) => number): number {
  if (atom.kind === "variable") return valueOfVariable(atom);
  const left = evaluateWith(atom.left, valueOfVariable);
  const right = evaluateWith(atom.right, valueOfVariable);
  if (atom.kind !== "floorDiv") return Math[atom.kind](left, right);
  return right === 0 ? 0 : Math.floor(left / right);
}

/** Whether a variable of the size passes the test. Like `Array.some`, it stops at the first that does. */
export function someVariable(size: Size, test: (variable: Variable) => boolean): boolean {
  if (typeof size === "number") return false;
  const { terms } = size;
  for (let i = 0; i < terms.length; i++) {
    const { atoms } = terms[i];
    for (let j = 0; j < atoms.length; j++) {
      const atom = atoms[j];
      if (atom.kind === "variable" ? test(atom) : someVariable(atom.left, test) || someVariable(atom.right, test)) {
        return true;
      }
    }
  }
  return false;
}

/** Every variable of a size, with repeats. */
export function variablesOf(size: Size): Variable[] {
  const variables: Variable[] = [];
  someVariable(size, (variable) => {
    variables.push(variable);
    return false;
  });
  return variables;
}

export const namesOf = (size: Size): string[] => variablesOf(size).map((variable) => variable.key);

export function termsOf(size: Size): readonly Term[] {
  if (typeof size !== "number") return size.terms;
  return size === 0 ? NONE : [{ coefficient: size, atoms: NONE, key: "" }];
}

export function constantOf(size: Size): number {
  if (typeof size === "number") return size;
  return size.terms[0].atoms.length === 0 ? size.terms[0].coefficient : 0;
}

export const ofAtom = (atom: Atom): Polynomial => ({
  terms: [{ coefficient: 1, atoms: [atom], key: atom.key }],
  key: atom.key,
});

export const ofTerms = (unsorted: readonly Term[]): Size =>
  ofSorted(unsorted.reduce((terms: readonly Term[], term) => merge(terms, [term], 1), NONE));

/** `a + scale·b`, for sorted terms and a scale that is not zero. */
function merge(a: readonly Term[], b: readonly Term[], scale: number): readonly Term[] {
  if (b.length === 0) return a;
  if (a.length === 0 && scale === 1) return b;
  const terms: Term[] = [];
  let i = 0;
  for (let j = 0; j < b.length; j++) {
    const term = b[j];
    const { key } = term;
    while (i < a.length && a[i].key < key) terms.push(a[i++]);
    const like = i < a.length && a[i].key === key ? a[i++].coefficient : 0;
    const coefficient = like + scale * term.coefficient;
    if (coefficient !== 0) terms.push(withCoefficient(term, coefficient));
  }
  while (i < a.length) terms.push(a[i++]);
  return terms;
}

function ofSorted(terms: readonly Term[]): Size {
  if (terms.length === 0) return 0;
  if (terms[0].key !== "") return { terms, key: spell(terms, 0) };
  const constant = terms[0].coefficient;
  if (terms.length === 1) return constant;
  return { terms, key: spell(terms, 1) + (constant < 0 ? ` - ${-constant}` : ` + ${constant}`) };
}

/** The terms from `first` on, none of which is the constant. */
function spell(terms: readonly Term[], first: number): string {
  let text = "";
  for (let i = first; i < terms.length; i++) {
    const { coefficient, key } = terms[i];
    if (i > first) text += coefficient < 0 ? " - " : " + ";
    else if (coefficient < 0) text = "-";
    text += coefficient === 1 || coefficient === -1 ? key : `${Math.abs(coefficient)}*${key}`;
  }
  return text;
}

function soleAtom(size: Size): Atom | undefined {
  if (typeof size === "number" || size.terms.length !== 1) return undefined;
  const { coefficient, atoms } = size.terms[0];
  return coefficient === 1 && atoms.length === 1 ? atoms[0] : undefined;
}

const apply = (kind: Application["kind"], left: Size, right: Size): Polynomial =>
  ofAtom({
    kind,
    key: `${kind}(${keyOf(left)}, ${keyOf(right)})`,
    least: boundOfApplication(kind, left, right, -1),
    greatest: boundOfApplication(kind, left, right, 1),
    left,
    right,
  });

const applyCommutative = (kind: "min" | "max", a: Size, b: Size): Polynomial =>
  keyOf(a) < keyOf(b) ? apply(kind, a, b) : apply(kind, b, a);

const termOf = (coefficient: number, atoms: readonly Atom[]): Term => ({
  coefficient,
  atoms,
  key: atoms.map((atom) => atom.key).join("*"),
});

function mulTerms(a: Term, b: Term): Term {
  const coefficient = a.coefficient * b.coefficient;
  if (a.key === "" || b.key === "") return withCoefficient(a.key === "" ? b : a, coefficient);
  const inOrder = (first: Term, second: Term): boolean =>
    first.atoms[first.atoms.length - 1].key <= second.atoms[0].key;
  if (inOrder(a, b)) return { coefficient, atoms: a.atoms.concat(b.atoms), key: `${a.key}*${b.key}` };
  if (inOrder(b, a)) return { coefficient, atoms: b.atoms.concat(a.atoms), key: `${b.key}*${a.key}` };
  return termOf(coefficient, a.atoms.concat(b.atoms).sort(byKey));
}

const withCoefficient = (term: Term, coefficient: number): Term =>
  coefficient === term.coefficient ? term : { coefficient, atoms: term.atoms, key: term.key };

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
