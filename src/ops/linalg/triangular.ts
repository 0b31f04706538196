/** Triangular systems, and the Cholesky factor. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../index.ts";
import {
  derived,
  diagonalOf,
  identity,
  inBlocks,
  lower,
  part,
  rowsOf,
  substitute,
  times,
  transposed,
  unlessAny,
  upper,
  withRows,
} from "./matrices.ts";

/** For a small lower triangle, with zeros above it. */
export const substituteIn = (g: Builder, triangle: Value, panel: Value): Value =>
  substitute(
    g,
    panel,
    (i) => ops.take(g, triangle, -2, i),
    (i, rest) => ops.div(g, rest, ops.take(g, ops.take(g, triangle, -2, i), -1, g.reshape(i, [1, 1]))),
  );

/** With no gradient. Only the lower triangle of `l` is read. */
export const forwardSubstitution = (g: Builder, l: Value, b: Value): Value =>
  inBlocks(g, rowsOf(b), [g.full(b.dtype, b.shape, 0)], (start, width, [x]) => {
    const known = ops.matmul(g, part(g, l, [start, width], [0, start]), ops.narrow(g, x, -2, 0, start));
    const panel = ops.sub(g, ops.narrow(g, b, -2, start, width), known);
    return [
      withRows(
        g,
        x,
        g.size(start, "int32"),
        substituteIn(g, lower(g, part(g, l, [start, width], [start, width])), panel),
      ),
    ];
  })[0];

/** An upper triangle is a lower one, seen from its other end. */
export const backSubstitution = (g: Builder, u: Value, b: Value): Value =>
  ops.flip(g, forwardSubstitution(g, ops.flip(g, u, [-2, -1]), ops.flip(g, b, -2)), -2);

/** The two have one batch. The other triangle of `a` is not read, and a zero on its diagonal gives infinities. */
export function solveTriangular(g: Builder, a: Value, b: Value, side: "lower" | "upper"): Value {
  const x = (side === "lower" ? forwardSubstitution : backSubstitution)(
    g,
    ops.stopGradient(g, a),
    ops.stopGradient(g, b),
  );
  return derived(g, side, x, a, b);
}

/** Cholesky's factor, from the upper triangle, a block of rows at a time. It has no gradient and no check, and junk below its diagonal. */
export function upperFactor(g: Builder, a: Value): Value {
  const n = rowsOf(a);
  return inBlocks(g, n, [g.full(a.dtype, a.shape, 0)], (start, width, [u]) => {
    const rest = [start, sz.sub(n, start)];
    const known = ops.matmul(g, transposed(g, part(g, u, [0, start], [start, width])), part(g, u, [0, start], rest));
    const [corner, beside] = ops.split(
      g,
      ops.sub(g, part(g, a, [start, width], rest), known),
      [width, sz.sub(rest[1], width)],
      -1,
    );
    // The same steps make the corner's factor of the corner, and of the identity the inverse of that factor's transpose.
    const both = substitute(
      g,
      ops.concat(g, [corner, identity(g, a, width)], -1),
      (i, soFar) => ops.take(g, soFar, -1, i),
      (i, row) => ops.div(g, row, g.unary("sqrt", ops.take(g, row, -1, g.reshape(i, [1])))),
    );
    const [factor, inverse] = ops.split(g, both, [width, width], -1);
    // An inverse loses digits that substitution would keep. One step of refinement wins them back.
    const rough = times(g, inverse, beside);
    const residual = ops.sub(g, beside, times(g, transposed(g, upper(g, factor)), rough));
    const rows = ops.concat(g, [factor, ops.add(g, rough, times(g, inverse, residual))], -1);
    return [
      withRows(
        g,
        u,
        g.size(start, "int32"),
        ops.pad(g, rows, rows.shape.map((): ops.Margin => [0, 0]).with(-1, [start, 0])),
      ),
    ];
  })[0];
}

/** The lower factor, from the lower triangle. */
export function cholesky(g: Builder, a: Value): Value {
  const u = upperFactor(g, transposed(g, ops.stopGradient(g, a)));
  const faults = g.unary("not", ops.greater(g, diagonalOf(g, u), 0));
  return derived(
    g,
    "cholesky",
    unlessAny(g, "cholesky", faults, "not positive definite", lower(g, transposed(g, u))),
    a,
  );
}
