/** How the result of a reduction, a running reduction or a scatter varies with each element that went into it. */

import type { Builder } from "../graph/builder.ts";
import { identityOf, type Value } from "../graph/graph.ts";
import type { Combiner, Op } from "../graph/primitives.ts";
import * as ops from "../ops/index.ts";
import { BINARY_PARTIALS, wins } from "./partials.ts";

/** Multiplies by a derivative, element by element. */
export type Scale = (t: Value) => Value;

const KEEP = { keepdims: true } as const;

/** For each element of `x`, the derivative of the total that it is part of. */
export function reductionScale(g: Builder, { fn, axes }: Op<"reduce">, x: Value): Scale {
  if (fn === "add") return (t) => t;
  if (fn !== "mul") {
    const winners = wins(g, x, (fn === "max" ? ops.max : ops.min)(g, x, axes, KEEP));
    const count = ops.sum(g, g.cast(winners, x.dtype), axes, KEEP);
    return (t) => ops.where(g, winners, ops.div(g, t, count), 0);
  }
  // The product of all the others, taken from both sides. Dividing the total would fail at a zero.
  return (t) =>
    axes.reduce((scaled, axis, i) => {
      const partial = ops.prod(g, x, axes.slice(0, i), KEEP);
      const side = (reverse: boolean): Value => ops.cumulate(g, "mul", partial, axis, { exclusive: true, reverse });
      return ops.mul(g, scaled, ops.mul(g, side(false), side(true)));
    }, t);
}

/** With y[i] = fn(y[i-1], x[i]), the derivatives of y[i] by y[i-1] and by x[i]. */
export function stepDerivatives(g: Builder, fn: Combiner, axis: number, x: Value, y: Value): [Value, Value] {
  const margins = x.shape.map((_, i): ops.Margin => [Number(i === axis), 0]);
  const previous = ops.narrow(g, ops.pad(g, y, margins, { value: identityOf(fn, x.dtype) }), axis, 0, x.shape[axis]);
  const one = g.full(x.dtype, x.shape, 1);
  const [carried, entered] = BINARY_PARTIALS[fn].map((partial) => partial?.(g, one, previous, x, y) ?? one);
  return [carried, entered];
}

/** Runs `step` along an axis from a carry of zeros. It gets that row of each operand, and gives the carry and a row. */
export function recurrence(
  g: Builder,
  axis: number,
  operands: readonly Value[],
  step: (carry: Value, rows: readonly Value[]) => [carry: Value, row: Value],
): Value {
  const scanned = operands.map((operand) => ops.moveAxis(g, operand, axis, 0));
  const start = g.full(scanned[0].dtype, scanned[0].shape.slice(1), 0);
  const { collected } = g.loop({ state: [start], scanned }, (_, [current], rows) => {
    const [carry, row] = step(current, rows);
    return { state: [carry], emitted: [row] };
  });
  return ops.moveAxis(g, collected[0], 0, axis);
}

/** The derivatives of a scatter's result `y`: by each element of the base, and by each update at its destination. */
export function scatterScales(g: Builder, op: Op<"scatter">, operands: readonly Value[], y: Value): [Scale, Scale] {
  const [x, indices, updates] = operands;
  const scatter = (fn: Op<"scatter">["fn"], base: Value, values: Value): Value =>
    g.emit({ ...op, fn }, [base, indices, values])[0];
  const atDestination = (value: Value): Value =>
    g.emit({ kind: "gather", axis: op.axis, operation: op.operation }, [value, indices])[0];
  switch (op.fn) {
    case "add":
      return [(t) => t, (t) => t];
    case "replace": {
      const order = ops.positions(g, updates.shape, op.axis);
      const last = ops.equal(g, order, atDestination(scatter("replace", g.full("int32", x.shape, 0), order)));
      return [(t) => scatter("replace", t, g.full(x.dtype, updates.shape, 0)), (t) => ops.where(g, last, t, 0)];
    }
    case "max":
    case "min": {
      const [kept, chosen] = [wins(g, x, y), wins(g, updates, atDestination(y))];
      const ties = scatter("add", g.cast(kept, x.dtype), g.cast(chosen, x.dtype));
      return [
        (t) => ops.where(g, kept, ops.div(g, t, ties), 0),
        (t) => ops.where(g, chosen, ops.div(g, t, atDestination(ties)), 0),
      ];
    }
    case "mul": {
      // The product of the other factors is that of the nonzero ones without this one, unless another is zero.
      const zero = ops.equal(g, updates, 0);
      const [nonzero, zeros] = [ops.where(g, zero, 1, updates), g.cast(zero, "int32")];
      const alone = ops.equal(g, atDestination(scatter("add", g.full("int32", x.shape, 0), zeros)), zeros);
      const others = ops.where(g, alone, ops.div(g, atDestination(scatter("mul", x, nonzero)), nonzero), 0);
      return [(t) => scatter("mul", t, updates), (t) => ops.mul(g, t, others)];
    }
  }
}
