/** Checks on data. Only an index is checked inside a kernel, so a failed assertion is a read out of range. */

import { assertionLabel } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { bytesOf, isBigInt, isInteger } from "../graph/dtype.ts";
import type { Value } from "../graph/graph.ts";
import { add, greaterEqual, sub } from "./elementwise.ts";

/** `x`, but an `index` error with this message wherever `fault`, a mask of its shape, is true. */
export function failWhere(g: Builder, fault: Value, x: Value, message: string): Value {
  const [choices, index] = [x, g.cast(fault, "int32")].map((value) => g.reshape(value, [1, ...x.shape]));
  return g.reshape(
    g.emit({ kind: "gather", axis: 0, operation: assertionLabel(message) }, [choices, index])[0],
    x.shape,
  );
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
  const wider = bytesOf(dtype) < 4 ? '"int32"' : '"int64"';
  const message = `${operation}: the result does not fit in ${dtype}. Cast first, with astype(${wider}) or to a float`;
  const wrapped = greaterEqual(g, distance, 2 ** (8 * bytesOf(dtype) - 1));
  // One check for the whole result, since a checked read is done lane by lane.
  const anyWrapped = g.reduce("max", wrapped, [...wrapped.shape.keys()]);
  return add(g, exact, failWhere(g, anyWrapped, g.full(dtype, [], 0), message));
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
