/**
 * Patterns over the graph, for rewrite rules. A pattern describes how a value is made, and names the parts that the rule
 * needs. The type of a match follows from its pattern:
 *
 *     const SQUARE = binary("mul", named("x"), named("x"));
 *     match(SQUARE, value)   // { x: Value } | undefined
 *
 * There are no alternatives, so matching never backtracks. A pattern is a closure: make it once, outside its rule.
 */

import { type Node, uniformValue, type Value } from "../graph/graph.ts";
import type { BinaryFunction, Combiner, Kind, Op, UnaryFunction } from "../graph/primitives.ts";

/** It accepts values of the type `Matched`, and records `Parts`. */
export interface Pattern<Matched extends Value = Value, Parts = unknown> {
  (value: Value, found: Record<string, Value>): boolean;
  /** For the type checker alone. */
  readonly types?: readonly [Matched, Parts];
}

/** The result of a primitive of this kind. */
export interface ResultOf<K extends Kind> extends Value {
  readonly node: Node & Node<K>;
}

type PartsOf<Patterns> = Patterns extends readonly [Pattern<Value, infer Parts>, ...infer Rest]
  ? Parts & PartsOf<Rest>
  : unknown;

export function match<Parts>(pattern: Pattern<Value, Parts>, value: Value): Parts | undefined {
  const found = {};
  return pattern(value, found) ? (found as Parts) : undefined;
}

/** Matches each value to the pattern in its position. The patterns may share names. */
export function matchEach<const Patterns extends readonly Pattern[]>(
  patterns: Patterns,
  values: readonly Value[],
): PartsOf<Patterns> | undefined {
  const found = {};
  return acceptEach(patterns, values, found) ? (found as PartsOf<Patterns>) : undefined;
}

function acceptEach(patterns: readonly Pattern[], values: readonly Value[], found: Record<string, Value>): boolean {
  for (let i = 0; i < patterns.length; i++) if (!patterns[i](values[i], found)) return false;
  return true;
}

const anything: Pattern = () => true;

/** Records what it matches. Where a name is used twice, both must be the same value. */
export function named<Name extends string>(name: Name): Pattern<Value, Record<Name, Value>>;
export function named<Name extends string, Matched extends Value, Parts>(
  name: Name,
  pattern: Pattern<Matched, Parts>,
): Pattern<Matched, Parts & Record<Name, Matched>>;
export function named(name: string, pattern: Pattern = anything): Pattern {
  return (value, found) => {
    if (!pattern(value, found)) return false;
    found[name] ??= value;
    return found[name] === value;
  };
}

/** A primitive whose attributes pass `test`, and whose first operands match these patterns. */
export const primitive =
  <K extends Kind, const Operands extends readonly Pattern[]>(
    kind: K,
    test: (op: Op<K>, inputs: readonly Value[]) => boolean,
    ...operands: Operands
  ): Pattern<ResultOf<K>, PartsOf<Operands>> =>
  ({ node }, found) =>
    node?.op.kind === kind && test(node.op as Op<K>, node.inputs) && acceptEach(operands, node.inputs, found);

export const unary = <A>(fn: UnaryFunction, x: Pattern<Value, A>): Pattern<ResultOf<"unary">, A> =>
  primitive("unary", (op) => op.fn === fn, x);

/** The operands are in this order. The optimiser puts a constant on the right of a sum or a product. */
export const binary = <A, B>(
  fn: BinaryFunction,
  a: Pattern<Value, A>,
  b: Pattern<Value, B>,
): Pattern<ResultOf<"binary">, A & B> => primitive("binary", (op) => op.fn === fn, a, b);

export const reduce = <A>(fn: Combiner, x: Pattern<Value, A>): Pattern<ResultOf<"reduce">, A> =>
  primitive("reduce", (op) => op.fn === fn, x);

/** Any value that passes the test. */
export const satisfying = (test: (value: Value) => boolean): Pattern => test;

/** A tensor whose every element is this number. */
export const repeating = (element: number): Pattern => satisfying((value) => uniformValue(value) === element);

/** Looks through any number of primitives of these kinds, by their first operands. */
export const behind =
  <Parts>(kinds: readonly Kind[], pattern: Pattern<Value, Parts>): Pattern<Value, Parts> =>
  (value, found) => {
    let source = value;
    while (source.node && kinds.includes(source.node.op.kind)) source = source.node.inputs[0];
    return pattern(source, found);
  };
