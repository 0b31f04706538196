/** Loss functions. */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import { integerRange, isInteger } from "../graph/dtype.ts";
import { formatType, type Value } from "../graph/graph.ts";
import { failWhere } from "./assertions.ts";
import { requireRank } from "./checks.ts";
import { div, equal, floatFormula, less, where } from "./elementwise.ts";
import { gather } from "./indexing.ts";
import { unsqueeze } from "./layout.ts";
import { logSoftmax } from "./normalization.ts";
import { sum } from "./reductions.ts";

export const LOSS_REDUCTIONS = ["mean", "sum", "none"] as const;
export type LossReduction = (typeof LOSS_REDUCTIONS)[number];

/** For logits of [..., classes]. A row whose label is `ignoreIndex` has no loss, and does not count in the mean. */
export function crossEntropy(
  g: Builder,
  logits: Value,
  given: Value,
  ignoreIndex: number,
  reduction: LossReduction,
  operation: "crossEntropy" | "nllLoss" = "crossEntropy",
): Value {
  requireRank(operation, "the logits", logits, 1, Infinity);
  if (!isInteger(given.dtype)) {
    throw new TensorkilnError("dtype", `${operation}: the labels must be integers, not ${formatType(given)}`);
  }
  const message = (): string =>
    `${operation}: ${formatType(logits)} needs a label for each row, not ${formatType(given)}`;
  const labels = g.conform(given, logits.shape.slice(0, -1), message);
  const [least, greatest] = integerRange(labels.dtype);
  const canOccur = ignoreIndex >= least && ignoreIndex <= greatest;
  const ignored = canOccur ? equal(g, labels, ignoreIndex) : g.full("bool", labels.shape, 0);
  const kept = where(g, ignored, 0, labels);
  // As an index, a negative label would count from the end.
  const problem = `a label is negative, and ignoreIndex is ${ignoreIndex}`;
  const classes = failWhere(g, less(g, kept, 0), kept, operation, { code: "index", problem });

  return floatFormula(g, operation, logits, (scores) => {
    const chosen = gather(
      g,
      operation === "nllLoss" ? scores : logSoftmax(g, scores, -1),
      -1,
      unsqueeze(g, classes, -1),
      operation,
    );
    const losses = where(g, ignored, 0, g.unary("neg", g.reshape(chosen, labels.shape)));
    if (reduction === "none") return losses;
    const total = sum(g, losses, undefined);
    if (reduction === "sum") return total;
    return div(g, total, g.cast(sum(g, g.cast(g.unary("not", ignored), "int32"), undefined), total.dtype));
  });
}
