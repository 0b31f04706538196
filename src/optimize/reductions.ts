/**
 * Rules for reductions. A long one is done in two stages: the first has many results, so threads can share it, and it
 * reads memory in order. The cut depends on the shape alone, so the thread count never changes a sum.
 */

import { isHalf } from "../graph/dtype.ts";
import { identityOf, producer } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { type Rule, rule } from "./rewrite.ts";

const BLOCK = 4096;
/** A reduction with this many results already has work for several threads. */
const MANY_RESULTS = 4;

const mayReach = (size: Size, threshold: number): boolean => typeof size !== "number" || size >= threshold;

export const REDUCTION_RULES: readonly Rule[] = [
  // Lowering must not see one: the index of an empty axis simplifies away, so its load would be hoisted out of the loop.
  rule("a reduction of nothing is its identity", ["reduce"], (g, { fn, axes }, [{ dtype, shape }]) => {
    const kept = shape.filter((_, axis) => !axes.includes(axis));
    return shape.includes(0) ? g.full(dtype, kept, identityOf(fn, dtype)) : undefined;
  }),

  // These primitives keep their running totals in their results, where 16 bits would be rounded at every step.
  rule("a running total of 16-bit floats is kept in float32", ["cumulate", "scatter"], (g, op, inputs) => {
    const { dtype } = inputs[0];
    if (!isHalf(dtype) || (op.fn !== "add" && op.fn !== "mul")) return undefined;
    const widened = inputs.map((input) => (input.dtype === dtype ? g.cast(input, "float32") : input));
    return g.cast(g.emit(op, widened)[0], dtype);
  }),

  rule("a reduction over a plane goes by rows", ["reduce"], (g, { fn, axes }, [x]) => {
    const long = axes.filter((axis) => x.shape[axis] !== 1);
    const isLarge = mayReach(sz.product(axes.map((axis) => x.shape[axis])), BLOCK);
    // A 16-bit sum would be rounded between the stages, and a pooling window is too small to gain.
    if (long.length < 2 || !isLarge || isHalf(x.dtype) || producer(x, "window")) return undefined;
    const inner = axes.filter((axis) => axis > long[0]);
    if (!mayReach(sz.product(inner.map((axis) => x.shape[axis])), 16)) return undefined;
    return g.reduce(
      fn,
      g.reduce(fn, x, inner),
      axes.filter((axis) => axis <= long[0]),
    );
  }),

  rule("a lone long row goes by blocks", ["reduce"], (g, { fn, axes }, [x]) => {
    const [axis] = axes;
    const length = x.shape[axis];
    const isLone = axes.length === 1 && !mayReach(sz.product(x.shape.with(axis, 1)), MANY_RESULTS);
    // The rule must not match its own stages. Their lengths have divisions in them, so it takes only lengths without
    // any.
    const isLong =
      typeof length === "number"
        ? length >= 16 * BLOCK
        : sz.termsOf(length).every(({ atoms }) => atoms.every(({ kind }) => kind === "variable"));
    if (!isLone || !isLong || isHalf(x.dtype) || producer(x, "reduce")) return undefined;
    const blocks = sz.floorDiv(length, BLOCK);
    const end = sz.mul(blocks, BLOCK);
    const starts: Size[] = x.shape.map(() => 0);
    const bulk = g.reshape(g.slice(x, starts, x.shape.with(axis, end)), x.shape.toSpliced(axis, 1, blocks, BLOCK));
    const rest = g.slice(x, starts.with(axis, end), x.shape.with(axis, sz.sub(length, end)));
    return g.binary(fn, g.reduce(fn, g.reduce(fn, bulk, [axis + 1]), axes), g.reduce(fn, rest, axes));
  }),
];
