/** Checks on data. Only an index is checked inside a kernel, so a failed assertion is a read out of range. */

import type { Assertion } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { bytesOf, type DType, isBigInt, isInteger } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { add, and, greater, greaterEqual, less, maximum, or, sub } from "./elementwise.ts";
import { flatten, lesserSize, narrow } from "./layout.ts";

/** The running sums that one task checks. */
const BLOCK = 4096;

/** `x`, but an error wherever `fault`, a mask of its shape, is true. */
export function failWhere(g: Builder, fault: Value, x: Value, operation: string, assertion: Assertion): Value {
  const [choices, index] = [x, g.cast(fault, "int32")].map((value) => g.reshape(value, [1, ...x.shape]));
  return g.reshape(g.emit({ kind: "gather", axis: 0, operation, assertion }, [choices, index])[0], x.shape);
}

/**
 * `total(operands)`, a sum or product of integers, or an error where that would wrap. A wrapped total is off by a
 * multiple of 2^bits, which shows beside an estimate in float32. Both vectorise, as 64-bit integers would not.
 */
export function withoutWrapping(
  g: Builder,
  operation: string,
  operands: readonly Value[],
  total: (operands: readonly Value[]) => Value,
): Value {
  const exact = total(operands);
  const { dtype } = exact;
  if (!isInteger(dtype) || isBigInt(dtype)) return exact;
  const estimate = total(operands.map((operand) => g.cast(operand, "float32")));
  const distance = g.unary("abs", sub(g, estimate, g.cast(exact, "float32")));
  const wrapped = greaterEqual(g, distance, 2 ** (8 * bytesOf(dtype) - 1));
  return add(g, exact, zeroUnlessWrapped(g, operation, dtype, g.reduce("max", wrapped, [...wrapped.shape.keys()])));
}

/**
 * `totals`, the running sums of 32-bit integers along an axis, or an error where one has wrapped. Each is one addition
 * away from its neighbour, so comparing neighbours tells exactly, and needs no estimate.
 */
export function runningSumsWithoutWrapping(
  g: Builder,
  operation: string,
  totals: Value,
  axis: number,
  reverse: boolean,
): Value {
  const { dtype, shape } = totals;
  const additions = sz.sub(shape[axis], lesserSize(g, shape[axis], 1));
  const hasWrapped = (start: Size, ...extents: Size[]): Value => {
    const [earlier, later] = [start, sz.add(start, sz.sub(shape[axis], additions))].map((from) =>
      g.reshape(narrow(g, totals, axis, from, sz.product(extents)), shape.toSpliced(axis, 1, ...extents)),
    );
    return reverse ? anyWrapped(g, later, earlier) : anyWrapped(g, earlier, later);
  };
  // Left to the optimiser, a long row would be cut into blocks after the comparison, whose result would then be stored.
  const blocks = sz.floorDiv(additions, BLOCK);
  const wrapped = or(g, hasWrapped(0, blocks, BLOCK), hasWrapped(sz.mul(blocks, BLOCK), sz.mod(additions, BLOCK)));
  const zero = zeroUnlessWrapped(g, operation, dtype, wrapped);
  // The result must depend on the check. A scatter into its first element does that in place, with no pass over it.
  const flat = flatten(g, totals);
  const one = [lesserSize(g, flat.shape[0], 1)];
  const [first, updates] = [g.full("int32", one, 0), g.broadcast(g.reshape(zero, [1]), one)];
  return g.reshape(g.emit({ kind: "scatter", axis: 0, fn: "add", operation }, [flat, first, updates])[0], shape);
}

/** The processor's own tests of an addition: a carry, or a sum whose sign differs from those of both its terms. */
function anyWrapped(g: Builder, before: Value, after: Value): Value {
  const all = [...after.shape.keys()];
  if (after.dtype === "uint32") return greater(g, g.reduce("max", sub(g, maximum(g, before, after), after), all), 0);
  const signs = and(g, g.binary("xor", after, before), g.binary("xor", after, sub(g, after, before)));
  return less(g, g.reduce("min", signs, all), 0);
}

/** A scalar. One check serves a whole result, since a checked read is done lane by lane. */
function zeroUnlessWrapped(g: Builder, operation: string, dtype: DType, hasWrapped: Value): Value {
  const wider = bytesOf(dtype) < 4 ? '"int32"' : '"int64"';
  const problem = `the result does not fit in ${dtype}. Cast first, with astype(${wider}) or to a float`;
  return failWhere(g, hasWrapped, g.full(dtype, [], 0), operation, { code: "overflow", problem });
}

/** `product(operands)`. A few terms overflow 8 or 16 bits, so there a result that does not fit is an error. */
export function narrowProduct(
  g: Builder,
  operation: string,
  operands: readonly Value[],
  product: (operands: readonly Value[]) => Value,
): Value {
  const isNarrow = operands.some(({ dtype }) => isInteger(dtype) && bytesOf(dtype) < 4);
  return isNarrow ? withoutWrapping(g, operation, operands, product) : product(operands);
}
