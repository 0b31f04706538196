/** Classification losses. */

import type { Value } from "../../graph/graph.ts";
import * as ops from "../../ops/index.ts";
import { type OnnxNode, type OperatorTable, onFloats } from "../node.ts";
import { fromStart } from "./indexing.ts";

/** `logarithms` are [batch, classes, ...], and the node's other inputs are the labels and the weights of the classes. */
function negativeLogLikelihood(n: OnnxNode, logarithms: Value): Value {
  const { g } = n;
  const given = g.cast(n.input(1, logarithms.shape.length - 1), "int64");
  const ignored = n.has("ignore_index") ? ops.equal(g, given, n.int("ignore_index")) : g.full("bool", given.shape, 0);
  const labels = fromStart(n, "a label other than ignore_index", ops.where(g, ignored, 0, given));
  const weights = n.optional(2)
    ? ops.take(g, n.input(2, 1), 0, labels, n.name)
    : g.full(logarithms.dtype, labels.shape, 1);
  const chosen = ops.squeeze(g, ops.gather(g, logarithms, 1, ops.unsqueeze(g, labels, 1), n.name), 1);
  const losses = ops.where(g, ignored, 0, ops.mul(g, g.unary("neg", chosen), weights));
  const reduction = n.choice("reduction", "mean", "sum", "none");
  if (reduction === "none") return losses;
  const total = ops.sum(g, losses, undefined);
  return reduction === "sum" ? total : ops.div(g, total, ops.sum(g, ops.where(g, ignored, 0, weights), undefined));
}

export const LOSSES: OperatorTable = {
  NegativeLogLikelihoodLoss: onFloats((n) => negativeLogLikelihood(n, n.batched(0, 2))),
  SoftmaxCrossEntropyLoss: onFloats((n) => {
    const logarithms = ops.logSoftmax(n.g, n.batched(0, 2), 1);
    return [negativeLogLikelihood(n, logarithms), logarithms];
  }),
};
