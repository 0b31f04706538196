/** Random elementwise steps. */

import { CUBE_PARTS } from "../../../src/graph/cube.ts";
import { bytesOf, DTYPES, isFloat, isInteger } from "../../../src/graph/dtype.ts";
import type { Value } from "../../../src/graph/graph.ts";
import { inDomain } from "../../../src/graph/infer.ts";
import { BINARY_DOMAINS, type BinaryFunction } from "../../../src/graph/primitives.ts";
import { type Draft, epsilonOf, isExact, type Step, type Term } from "./draft.ts";

const alike = (d: Draft, x: Term, exact = false): Term => d.operand(x.value.dtype, x.value.shape, exact);

/** The bound and error of a product. */
export const productOf = (a: Term, b: Term): Omit<Term, "value"> => ({
  bound: a.bound * b.bound,
  error: a.bound * b.error + b.bound * a.error,
});

const unary: Step = (d) => {
  const x = d.pick();
  const { dtype } = x.value;
  if (isFloat(dtype) && isExact(x) && d.random.chance(0.3)) {
    return { ...x, value: d.g.unary(d.random.pick(["floor", "ceil", "trunc", "round"]), d.with("mul", x.value, 0.5)) };
  }
  const inverts = dtype === "bool" || (isInteger(dtype) && d.random.chance(0.3));
  return { ...x, value: d.g.unary(inverts ? "not" : d.random.pick(["neg", "abs"]), x.value) };
};

/** Each function is given arguments where its slope is at most 1.2, and its result no more than they or 2. */
const smooth: Step = (d) => {
  const x = d.limited(d.asFloat(d.pick()), 16);
  const fn = d.random.pick([
    "tanh",
    "sigmoid",
    "erf",
    "sin",
    "cos",
    "atan",
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
  ] as const);
  const magnitude = d.g.unary("abs", x.value);
  let argument = x.value;
  if (fn === "exp" || fn === "expm1") argument = d.g.unary("neg", magnitude);
  if (fn === "log" || fn === "log1p" || fn === "sqrt") argument = d.with("add", magnitude, 1);
  const bound = Math.max(Math.sqrt(x.bound + 1), 2);
  return d.term(d.g.unary(fn, argument), bound, 1.2 * x.error + 3 * epsilonOf(x.value.dtype) * bound);
};

export function combine(d: Draft, x: Term): Term {
  const { dtype } = x.value;
  if (!isFloat(dtype)) {
    const fns = (Object.keys(BINARY_DOMAINS) as BinaryFunction[]).filter((fn) => inDomain(dtype, BINARY_DOMAINS[fn]));
    const fn = dtype !== "bool" && d.random.chance(0.4) ? "add" : d.random.pick(fns);
    const [a, b] = d.random.shuffled([x, alike(d, x)]);
    return d.term(d.g.binary(fn, a.value, b.value));
  }
  const fn = d.random.pick(["add", "add", "add", "sub", "mul", "mul", "max", "min"] as const);
  const [a, b] = d.random.shuffled([x, alike(d, x)]).map((operand) => d.limited(operand, fn === "mul" ? 64 : 4096));
  const value = d.g.binary(fn, a.value, b.value);
  if (fn === "max" || fn === "min") return d.mixture(value, [a, b]);
  const { bound, error } = fn === "mul" ? productOf(a, b) : { bound: a.bound + b.bound, error: a.error + b.error };
  return d.term(value, bound, error);
}

const divide: Step = (d) => {
  const x = d.asFloat(d.pick());
  if (d.random.chance(0.3)) {
    const scaled = d.with("mul", d.with("div", x.value, d.random.pick([2, 3, 6])), d.random.pick([0.3, 0.5, 1]));
    return d.term(scaled, x.bound, x.error + 2 * epsilonOf(x.value.dtype) * (x.bound + 1));
  }
  const divisor = d.with("add", d.g.unary("abs", d.limited(alike(d, x, true), 64).value), 1);
  if (isExact(x) && d.random.chance(0.2)) return d.term(d.g.binary("rem", x.value, divisor), 65);
  return d.term(d.g.binary("div", x.value, divisor), x.bound, x.error + epsilonOf(x.value.dtype) * (x.bound + 1));
};

const power: Step = (d) => {
  const x = d.limited(d.asFloat(d.pick(isExact)), 4);
  return d.term(d.with("pow", x.value, d.random.integer(0, 3)), 64);
};

function comparison(d: Draft, x: Term): Value {
  return d.g.compare(d.random.pick(["equal", "notEqual", "less", "lessEqual"]), x.value, alike(d, x, true).value);
}

const select: Step = (d) => {
  const x = d.pick();
  const choices = d.random.shuffled([x, alike(d, x)]);
  const probe = d.operand(d.random.chance(0.3) ? "bool" : d.dtype(), x.value.shape, true);
  const condition = probe.value.dtype === "bool" ? probe.value : comparison(d, probe);
  return d.mixture(d.g.select(condition, choices[0].value, choices[1].value), choices);
};

const cast: Step = (d) => {
  const x = d.pick();
  const dtype = d.random.chance(0.5) ? d.dtype() : d.random.pick(DTYPES);
  const bitwise = isInteger(dtype) && isInteger(x.value.dtype) && bytesOf(dtype) === bytesOf(x.value.dtype);
  if (bitwise) return d.term(d.g.emit({ kind: "bitcast", dtype }, [x.value])[0]);
  return isExact(x) || isFloat(dtype) ? d.as(x, dtype) : undefined;
};

/** Rounding would move a direction between faces, so its components are exact. One is never 0, and nor is the major. */
const cube: Step = (d) => {
  const x = d.limited(d.asFloat(d.pick(isExact)), 64);
  const [y, z] = [0, 1].map(() => d.limited(alike(d, x, true), 64).value);
  if (!isExact(x)) return undefined;
  const direction = d.random.shuffled([d.with("add", x.value, 0.5), y, z]);
  const part = d.random.pick(CUBE_PARTS);
  const [value] = d.g.emit({ kind: "cube", part }, direction);
  return part === "face" ? d.term(value, 5) : d.term(value, 1, 2 * epsilonOf(value.dtype));
};

/** Adds each element's position along an axis, or the axis's size. */
const position: Step = (d) => {
  const x = d.limited(d.asNumber(d.pickTensor()), 4096);
  const [{ dtype, shape }, axis] = [x.value, d.axis(x)];
  const counts = d.random.chance(0.7);
  const upright = shape.map((size, i) => (counts && i === axis ? size : 1));
  const numbers = counts ? d.g.iota(dtype, shape[axis]) : d.g.size(shape[axis], dtype);
  const addend = d.term(d.g.broadcast(d.g.reshape(numbers, upright), shape), d.most(shape[axis]));
  if (addend.bound > 4096) return undefined;
  return d.term(d.g.binary("add", x.value, addend.value), x.bound + addend.bound, x.error + addend.error);
};

export const ELEMENTWISE_STEPS: [number, Step][] = [
  [3, unary],
  [3, smooth],
  [12, (d) => combine(d, d.pick())],
  [1, divide],
  [0.5, power],
  [1, (d) => d.term(comparison(d, d.pick(isExact)))],
  [3, select],
  [3, cast],
  [0.5, cube],
  [1, position],
];
