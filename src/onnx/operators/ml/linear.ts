/** Linear models and support vector machines. */

import type { Builder } from "../../../graph/builder.ts";
import { fromElements } from "../../../graph/data.ts";
import type { Value } from "../../../graph/graph.ts";
import { overLimit } from "../../../graph/limits.ts";
import * as ops from "../../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../../node.ts";
import { bothClasses, featuresOf, labelAt, labelsOf, transformed, transformOf } from "./scores.ts";

const required = (n: OnnxNode, name: string): Value => n.vector(name) ?? n.missing(name);
const matrixOf = (n: OnnxNode, name: string, rows: number): Value => ops.reshape(n.g, required(n, name), [rows, -1]);
const rowsOf = (n: OnnxNode): Value => n.g.cast(featuresOf(n), "float32");

function affine(n: OnnxNode, outputs: number): Value {
  const products = ops.matmul(n.g, rowsOf(n), matrixOf(n, "coefficients", outputs), { transposeB: true });
  const intercepts = n.vector("intercepts");
  return intercepts ? ops.add(n.g, products, intercepts) : products;
}

function linearClassifier(n: OnnxNode): Value[] {
  const { g } = n;
  const scores = affine(n, (n.vector("intercepts") ?? labelsOf(n)).shape[0] as number);
  if (scores.shape[1] !== 1) return [labelAt(n, ops.argmax(g, scores, 1)), transformed(g, scores, transformOf(n))];
  return [labelAt(n, ops.less(g, 0, ops.squeeze(g, scores, 1))), bothClasses(g, scores, "probability", transformOf(n))];
}

function linearRegressor(n: OnnxNode): Value {
  const [scores, transform] = [affine(n, n.positive("targets", 1)), transformOf(n)];
  return scores.shape[1] === 1 && transform !== "PROBIT" ? scores : transformed(n.g, scores, transform);
}

/** [row, support vector]. */
function kernelsOf(n: OnnxNode, count: number): Value {
  const { g } = n;
  const [x, vectors] = [rowsOf(n), matrixOf(n, "support_vectors", count)];
  const [gamma = 0, offset = 0, degree = 0] = n.elements("kernel_params");
  const kind = n.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID");
  if (kind === "RBF") {
    // From the differences, since the expanded square would cancel for a row that is near a vector.
    const distances = ops.sum(g, ops.square(g, ops.sub(g, ops.unsqueeze(g, x, 1), vectors)), 2);
    return g.unary("exp", ops.mul(g, distances, -gamma));
  }
  const products = ops.matmul(g, x, vectors, { transposeB: true });
  if (kind === "LINEAR") return products;
  const shifted = ops.add(g, ops.mul(g, products, gamma), offset);
  return kind === "POLY" ? ops.binary(g, "pow", shifted, degree) : g.unary("tanh", shifted);
}

function svmRegressor(n: OnnxNode): Value {
  const { g } = n;
  const count = n.int("n_supports", 0);
  const products = ops.matmul(
    g,
    count > 0 ? kernelsOf(n, count) : rowsOf(n),
    ops.unsqueeze(g, required(n, "coefficients"), 1),
  );
  const scores = ops.add(g, products, ops.narrow(g, required(n, "rho"), 0, 0, 1));
  return n.flag("one_class") ? ops.where(g, ops.less(g, 0, scores), 1, g.full("float32", [], -1)) : scores;
}

/** There is a contest for each pair of classes. */
const MAX_SVM_CLASSES = 1024;

function svmClassifier(n: OnnxNode): Value[] {
  const { g } = n;
  const classes = labelsOf(n).shape[0] as number;
  const [counts, transform] = [[...n.elements("vectors_per_class")], transformOf(n)];
  if (!counts.some((count) => count > 0)) {
    const scores = ops.add(g, affine(n, classes), ops.narrow(g, required(n, "rho"), 0, 0, 1));
    return [labelAt(n, ops.argmax(g, scores, 1)), transformed(g, scores, transform)];
  }
  if (counts.length !== classes || classes < 2)
    n.fail(`it has ${classes} labels and vectors for ${counts.length} classes`);
  if (classes > MAX_SVM_CLASSES) throw overLimit("it has too many classes", MAX_SVM_CLASSES);

  // Class i has a row of coefficients for each rival j: the j-th of the classes but i.
  const total = counts.reduce((sum, count) => sum + count);
  const [kernels, coefficients] = [kernelsOf(n, total), matrixOf(n, "coefficients", classes - 1)].map((x) =>
    ops.split(g, x, counts, 1),
  );
  const shares = ops.concat(
    g,
    kernels.map((own, i) => ops.matmul(g, own, coefficients[i], { transposeB: true })),
    1,
  );
  const pairs = counts.flatMap((_, i) => counts.slice(i + 1).map((_, after) => [i, i + 1 + after]));
  const integers = (list: readonly number[]): Value => g.constant(fromElements("int32", [list.length], list));
  const shareOf = (place: (i: number, j: number) => number): Value =>
    ops.indexSelect(g, shares, 1, integers(pairs.map(([i, j]) => place(i, j))));
  const margins = ops.add(
    g,
    ops.add(
      g,
      shareOf((i, j) => i * (classes - 1) + j - 1),
      shareOf((i, j) => j * (classes - 1) + i),
    ),
    required(n, "rho"),
  );

  /** [row, i, j], from what the first class of each pair has and what the second has. It is 0 where i = j. */
  const againstEach = (first: Value, second: Value): Value => {
    const blank = g.full("float32", [margins.shape[0], classes * classes], 0);
    const upper = ops.indexPut(g, blank, 1, integers(pairs.map(([i, j]) => i * classes + j)), first);
    return g.reshape(ops.indexPut(g, upper, 1, integers(pairs.map(([i, j]) => j * classes + i)), second), [
      margins.shape[0],
      classes,
      classes,
    ]);
  };
  const wins = g.cast(ops.less(g, 0, margins), "float32");
  const label = labelAt(n, ops.argmax(g, ops.sum(g, againstEach(wins, ops.sub(g, 1, wins)), 2), 1));
  const slopes = n.vector("prob_a");
  if (slopes) {
    const logits = ops.add(g, ops.mul(g, margins, slopes), required(n, "prob_b"));
    const chances = ops.clip(g, g.unary("sigmoid", g.unary("neg", logits)), 1e-7, 1 - 1e-7);
    return [label, transformed(g, coupled(g, againstEach(chances, ops.sub(g, 1, chances))), transform)];
  }
  if (classes > 2) return [label, transformed(g, margins, transform)];
  return [label, bothClasses(g, margins, transform === "NONE" ? "margin" : "probability", transform)];
}

const MAX_SWEEPS = 100;

/**
 * Each class's probability, from the chances [row, i, j] that i beats j: the second method of Wu, Lin and Weng. It minimises
 * pᵀQp one class at a time, and stops where LIBSVM does, since users compare with that.
 */
function coupled(g: Builder, chances: Value): Value {
  const [rows, classes] = chances.shape as [Value["shape"][number], number];
  const losses = ops.swapAxes(g, chances, 1, 2);
  const diagonal = ops.sum(g, ops.square(g, losses), 2);
  const isOwn = ops.equal(g, ops.positions(g, [classes, classes], 0), ops.positions(g, [classes, classes], 1));
  const q = ops.where(g, isOwn, ops.unsqueeze(g, diagonal, 2), g.unary("neg", ops.mul(g, chances, losses)));
  const residuals = (p: Value): Value => {
    const pulls = ops.sum(g, ops.mul(g, q, ops.unsqueeze(g, p, 1)), 2);
    return ops.sub(g, ops.sum(g, ops.mul(g, p, pulls), 1, { keepdims: true }), pulls);
  };
  const sweep = (start: Value): Value =>
    g.loop({ state: [start], scanned: [isOwn] }, (_, [p], [isTurn]) => {
      const steps = ops.where(g, isTurn, ops.div(g, residuals(p), diagonal), 0);
      return { state: [ops.div(g, ops.add(g, p, steps), ops.add(g, ops.sum(g, steps, 1, { keepdims: true }), 1))] };
    }).final[0];
  return g.loop({ limit: MAX_SWEEPS, state: [g.full("float32", [rows, classes], 1 / classes)] }, (_, [p]) => {
    const isUnsettled = ops.lessEqual(
      g,
      0.005 / classes,
      ops.max(g, g.unary("abs", residuals(p)), 1, { keepdims: true }),
    );
    return { proceed: ops.max(g, isUnsettled, undefined), state: [ops.where(g, isUnsettled, sweep(p), p)] };
  }).final[0];
}

export const LINEAR_MODELS: OperatorTable = {
  LinearClassifier: linearClassifier,
  LinearRegressor: linearRegressor,
  SVMClassifier: svmClassifier,
  SVMRegressor: svmRegressor,
};
