/** What the models of `ai.onnx.ml` share: their features, their labels, and what becomes of their scores. */

import type { Builder } from "../../../graph/builder.ts";
import { isFloat } from "../../../graph/dtype.ts";
import type { Value } from "../../../graph/graph.ts";
import * as ops from "../../../ops/index.ts";
import type { OnnxNode } from "../../node.ts";

export const TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"] as const;
export type Transform = (typeof TRANSFORMS)[number];

export const transformOf = (n: OnnxNode): Transform => n.choice("post_transform", ...TRANSFORMS);

/** [row, feature], in floats. A vector is one row. */
export function featuresOf(n: OnnxNode): Value {
  const x = n.input(0, 1, 2);
  const rows = x.shape.length === 1 ? ops.unsqueeze(n.g, x, 0) : x;
  return isFloat(rows.dtype) ? rows : n.g.cast(rows, "float32");
}

/** Strings have become integers by now: see `stepwise/strings.ts`. */
export const labelsOf = (n: OnnxNode): Value =>
  n.vector("classlabels_int64s") ?? n.vector("classlabels_ints") ?? n.fail("it has no class labels");

export const labelAt = (n: OnnxNode, classes: Value): Value =>
  ops.take(n.g, labelsOf(n), 0, n.g.cast(classes, "int32"), n.name);

/** Of [row, score]. */
export function transformed(g: Builder, scores: Value, transform: Transform): Value {
  switch (transform) {
    case "NONE":
      return scores;
    case "LOGISTIC":
      return g.unary("sigmoid", scores);
    case "SOFTMAX":
      return ops.softmax(g, scores, 1);
    case "SOFTMAX_ZERO": {
      const peak = ops.max(g, scores, 1, { keepdims: true });
      const terms = ops.where(
        g,
        ops.lessEqual(g, g.unary("abs", scores), 1e-7),
        0,
        g.unary("exp", ops.sub(g, scores, peak)),
      );
      return ops.div(g, terms, ops.sum(g, terms, 1, { keepdims: true }));
    }
    case "PROBIT":
      return probit(g, scores);
  }
}

/** The scores of both classes, from the second's: a probability, or a margin that is 0 between them. */
export function bothClasses(g: Builder, score: Value, kind: "probability" | "margin", transform: Transform): Value {
  const first = kind === "margin" || transform === "LOGISTIC" ? g.unary("neg", score) : ops.sub(g, 1, score);
  // A lone score has no other to share with, so ONNX Runtime takes no softmax of it.
  return transformed(g, ops.concat(g, [first, score], 1), transform.startsWith("SOFTMAX") ? "NONE" : transform);
}

/** By Winitzki's closed form for the inverse of erf, as in ONNX Runtime. It is right to about three digits. */
function probit(g: Builder, p: Value): Value {
  const a = 0.147;
  const x = ops.sub(g, ops.mul(g, p, 2), 1);
  const logarithm = g.unary("log", ops.mul(g, ops.sub(g, 1, x), ops.add(g, 1, x)));
  const middle = ops.add(g, ops.mul(g, logarithm, 0.5), 2 / (Math.PI * a));
  const size = g.unary(
    "sqrt",
    ops.sub(g, g.unary("sqrt", ops.sub(g, ops.square(g, middle), ops.div(g, logarithm, a))), middle),
  );
  return ops.mul(g, ops.where(g, ops.less(g, x, 0), g.unary("neg", size), size), Math.SQRT2);
}
