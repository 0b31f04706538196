/**
 * A random graph under construction.
 *
 * Nearly every float in it is a small whole number, so that sums and products are exact in any order and devices must
 * agree to the bit. The others carry a bound on their error, and never reach a primitive that jumps.
 */

import { Builder } from "../../../src/graph/builder.ts";
import { countOf, fromElements, type Scalar, type TensorData } from "../../../src/graph/data.ts";
import { DTYPES, type DType, integerRange, isBigInt, isFloat, isHalf } from "../../../src/graph/dtype.ts";
import type { Value } from "../../../src/graph/graph.ts";
import type { BinaryFunction } from "../../../src/graph/primitives.ts";
import type { Size } from "../../../src/graph/size.ts";
import * as sz from "../../../src/graph/size.ts";
import type { Random } from "../../random.ts";
import { precisionOf } from "../compare.ts";

export interface Term {
  readonly value: Value;
  /** For floats, no element is greater in magnitude. */
  readonly bound: number;
  /** How far two right answers may lie apart. With 0, floats are whole numbers. */
  readonly error: number;
}

/** Adds to a draft, and gives what later steps may use. */
export type Step = (d: Draft) => Term | readonly Term[] | undefined;

/** The sizes that change from call to call. */
export const SYMBOLS = [sz.symbol("n"), sz.symbol("m")];

/** Around the widths of vectors and tiles. */
const SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 129, 260];
export const INPUT_BOUND = 4;

export const isExact = (x: Term): boolean => x.error === 0;
export const epsilonOf = (dtype: DType): number => 2 ** (1 - precisionOf(dtype));

export class Draft {
  readonly g = new Builder();
  readonly random: Random;
  /** The most elements in a tensor. */
  readonly capacity: number;
  /** The greatest value of each symbol. */
  readonly greatest: Map<string, number>;
  /** The steps to choose from, each as often as it is wanted. */
  readonly repertoire: readonly Step[];
  /** The terms in scope, oldest first. */
  pool: Term[] = [];
  /** How many regions are open. */
  depth = 0;
  private readonly usualDtype: DType;
  /** The chance that a fixed size is 0. */
  private readonly emptiness: number;

  constructor(random: Random, capacity: number, greatest: Map<string, number>, repertoire: readonly Step[]) {
    this.random = random;
    this.capacity = capacity;
    this.greatest = greatest;
    this.repertoire = repertoire;
    this.emptiness = random.pick([0, 0, 0.01, 0.01, 0.1]);
    this.usualDtype = random.chance(0.65) ? "float32" : random.pick(DTYPES);
    for (const symbol of SYMBOLS) this.g.input({ dtype: "bool", shape: [symbol] });
  }

  /** Allows for the rounding of a result, unless it is a whole number that its dtype holds. */
  term(value: Value, bound = 0, error = 0): Term {
    if (!isFloat(value.dtype)) return { value, bound: 0, error: 0 };
    const exact = error === 0 && bound <= 2 ** precisionOf(value.dtype);
    return { value, bound, error: exact ? 0 : error + epsilonOf(value.dtype) * Math.max(bound, 1) };
  }

  /** A result each of whose elements adds up `count` numbers like this one, in any order. */
  sum(value: Value, count: number, { bound, error }: Omit<Term, "value">): Term {
    const rounded = this.term(value, count * bound, count * error);
    if (isExact(rounded)) return rounded;
    const accumulator = isHalf(value.dtype) ? "float32" : value.dtype;
    return { ...rounded, error: rounded.error + (count / 2) * epsilonOf(accumulator) * rounded.bound };
  }

  /** A result made of the elements of others. */
  mixture(value: Value, parts: readonly Term[]): Term {
    return { value, bound: Math.max(...parts.map((x) => x.bound)), error: Math.max(...parts.map((x) => x.error)) };
  }

  most(size: Size): number {
    const bounded = sz.substitute(size, ({ key }) => sz.index(key, (this.greatest.get(key) ?? Infinity) + 1));
    return sz.interval(bounded)[1];
  }

  count(shape: readonly Size[]): number {
    return countOf(shape.map((size) => Math.max(this.most(size), 1)));
  }

  dtype(): DType {
    return this.random.chance(0.8) ? this.usualDtype : this.random.pick(DTYPES);
  }

  numberDtype(): DType {
    const dtype = this.dtype();
    return dtype === "bool" ? "int32" : dtype;
  }

  /** A size of at most `most`, as a number. */
  fixedSize(most: number): number {
    return this.random.pick(SIZES.filter((size) => size <= Math.max(most, 1)));
  }

  size(most: number): Size {
    const symbol = this.random.pick(SYMBOLS);
    if (this.random.chance(0.3) && this.most(symbol) <= most) return symbol;
    return this.random.chance(this.emptiness) ? 0 : this.fixedSize(most);
  }

  shape(rank = this.random.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5])): Size[] {
    const shape: Size[] = [];
    while (shape.length < rank) shape.push(this.size(this.capacity / 2 / this.count(shape)));
    return this.random.shuffled(shape);
  }

  axis({ value }: Term): number {
    return this.random.chance(0.3) ? value.shape.length - 1 : this.random.integer(0, value.shape.length - 1);
  }

  /** Some axes, ascending, and at least one. */
  axes(x: Term): number[] {
    const sure = this.axis(x);
    return [...x.value.shape.keys()].filter((axis) => axis === sure || this.random.chance(0.25));
  }

  /** A term that passes the test: often the newest, so that chains form. */
  pick(accept: (x: Term) => boolean = () => true): Term {
    const candidates = this.pool.filter(accept);
    if (candidates.length > 0 && this.random.chance(0.93)) {
      return this.random.chance(0.6) ? candidates[candidates.length - 1] : this.random.pick(candidates);
    }
    const fresh = this[this.random.chance(0.15) ? "constant" : "input"](this.dtype(), this.shape());
    if (!accept(fresh)) return this.pick(accept);
    this.pool.push(fresh);
    return fresh;
  }

  /** A term with an axis. */
  pickTensor(accept: (x: Term) => boolean = () => true): Term {
    return this.pick((x) => x.value.shape.length > 0 && accept(x));
  }

  /** Axes whose size depends on data are repeated from 1. */
  input(dtype: DType, shape: readonly Size[]): Term {
    const known = shape.map((size) => (sz.namesOf(size).some((name) => name.startsWith("_")) ? 1 : size));
    return this.term(this.g.broadcast(this.g.input({ dtype, shape: known }), shape), INPUT_BOUND);
  }

  /** Symbolic axes are repeated from 1. */
  constant(dtype: DType, shape: readonly Size[]): Term {
    const fixed = shape.map((size) => (typeof size === "number" ? size : 1));
    return this.term(this.g.broadcast(this.g.constant(randomData(this.random, dtype, fixed)), shape), INPUT_BOUND);
  }

  /** Any term of this type. */
  operand(dtype: DType, shape: readonly Size[], exact = false): Term {
    const { g, random } = this;
    const usable = (x: Term): boolean => isExact(x) || (!exact && isFloat(dtype));
    const found = random.shuffled(this.pool).find((x) => usable(x) && placesIn(shape, x.value.shape));
    if (found && random.chance(0.6)) {
      const places = placesIn(shape, found.value.shape) ?? [];
      const order = [...places.keys()].sort((a, b) => places[a] - places[b]);
      const upright = shape.map((size, axis) => (places.includes(axis) ? size : 1));
      const x = this.as(found, dtype);
      return { ...x, value: g.broadcast(g.reshape(g.transpose(x.value, order), upright), shape) };
    }
    const repeats = random.pick([0, 0, 0.5, 1]);
    const own = shape.map((size) => (random.chance(repeats) ? 1 : size));
    const x = random.chance(0.5) ? this.input(dtype, own) : this.constant(dtype, own);
    return { ...x, value: g.broadcast(x.value, shape) };
  }

  /** Casts, first making the elements small enough for the new dtype. Only an exact term may leave the floats. */
  as(x: Term, dtype: DType): Term {
    const from = x.value.dtype;
    if (from === dtype) return x;
    if (!isFloat(dtype) || from === "bool") return this.term(this.g.cast(x.value, dtype), 1);
    if (!isFloat(from))
      return this.term(this.g.cast(this.with(this.random.pick(["rem", "and"]), x.value, 7), dtype), 7);
    const small = isHalf(dtype) ? this.limited(x, 1024) : x;
    return this.term(this.g.cast(small.value, dtype), small.bound, small.error);
  }

  asNumber(x: Term): Term {
    return x.value.dtype === "bool" ? this.as(x, this.numberDtype()) : x;
  }

  asFloat(x: Term): Term {
    return isFloat(x.value.dtype) ? x : this.as(x, isFloat(this.usualDtype) ? this.usualDtype : "float32");
  }

  /** Small enough to add up `count` times without overflow. */
  summable(x: Term, count: number): Term {
    const small = this.limited(this.asNumber(x), 256);
    return isHalf(small.value.dtype) && small.bound * count > 2 ** 14 ? this.as(small, "float32") : small;
  }

  /** Brings floats under a limit of at least 4. Whole numbers wrap, so that every fault still shows. */
  limited(x: Term, limit: number): Term {
    if (x.bound <= limit) return x;
    if (!isExact(x)) {
      const scale = 2 ** Math.floor(Math.log2(limit / x.bound));
      return this.term(this.with("mul", x.value, scale), x.bound * scale, x.error * scale);
    }
    const multiple = this.with("mul", this.g.unary("round", this.with("mul", x.value, 1 / 8)), 8);
    return this.term(this.g.binary("sub", x.value, multiple), 4);
  }

  /** Combines a value with a number. */
  with(fn: BinaryFunction, x: Value, scalar: Scalar): Value {
    return this.g.binary(fn, x, this.g.full(x.dtype, x.shape, scalar));
  }

  /** An int32 scalar from 0 to 7 that depends on the data. */
  digit(): Value {
    const { value } = this.as(this.pick(isExact), "int32");
    return this.with("and", this.g.reduce("add", value, [...value.shape.keys()]), 7);
  }
}

/** For each axis of `part`, a different axis of `whole` with its size. */
function placesIn(whole: readonly Size[], part: readonly Size[]): number[] | undefined {
  const places: number[] = [];
  for (const size of part.toReversed()) {
    places.unshift(whole.findLastIndex((other, axis) => sz.same(other, size) && !places.includes(axis)));
  }
  return places.includes(-1) ? undefined : places;
}

/** Small whole numbers. Integer tensors sometimes have all their bits in use instead. */
export function randomData(random: Random, dtype: DType, shape: readonly number[]): TensorData {
  const wild = !isFloat(dtype) && random.chance(0.3);
  const least = !isFloat(dtype) && integerRange(dtype)[0] === 0n ? 0 : -INPUT_BOUND;
  const element = (): Scalar => {
    if (dtype === "bool") return random.integer(0, 1);
    if (!wild) return random.integer(least, INPUT_BOUND);
    return isBigInt(dtype) ? (BigInt(random.bits()) << 32n) + BigInt(random.bits()) : random.bits();
  };
  return fromElements(dtype, shape, Array.from({ length: countOf(shape) }, element));
}
