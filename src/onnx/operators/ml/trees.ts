/** Tree ensembles. */

import type { Builder } from "../../../graph/builder.ts";
import { fromElements } from "../../../graph/data.ts";
import type { Value } from "../../../graph/graph.ts";
import * as ops from "../../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../../node.ts";
import { GREATEST_KEY, type Layout, type Trees, tablesOf } from "./forest-tables.ts";
import { bothClasses, featuresOf, labelAt, labelsOf, TRANSFORMS, transformed, transformOf } from "./scores.ts";
import { listedTrees, numberedTrees } from "./tree-attributes.ts";

/** In the order of `TreeEnsemble`'s numbers for them. */
const AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"] as const;
type Aggregate = (typeof AGGREGATES)[number];

/** The features' keys, and those of thresholds. A float32 has its own, and a float64 has its place among the thresholds. */
function keysOf(g: Builder, x: Value, { nodes }: Trees): [keys: Value, keyOf: Layout["keyOf"]] {
  if (x.dtype === "float32") {
    const magnitude = new Float32Array(1);
    const bits = new Int32Array(magnitude.buffer);
    const keyOf = (value: number): number => {
      magnitude[0] = Math.abs(value);
      return value < 0 ? -bits[0] : bits[0];
    };
    return [ops.orderKeys(g, x), keyOf];
  }
  const values = nodes.flatMap((node) => ("values" in node ? node.values.filter((value) => !Number.isNaN(value)) : []));
  const sorted = Float64Array.from(new Set(values)).sort();
  const places = new Map(Array.from(sorted, (value, i) => [value, 2 * i + 1]));
  const [table, own] = [g.constant(fromElements("float64", [sorted.length], sorted)), x].map((each) =>
    ops.orderKeys(g, each),
  );
  const keys = ops.add(g, ops.countLess(g, table, own), ops.countLess(g, table, ops.add(g, own, 1)));
  return [ops.where(g, ops.isNan(g, x), GREATEST_KEY, keys), (value) => places.get(value) as number];
}

/** [row, target], summed in the order of the trees. */
function scoresOf({ g }: OnnxNode, x: Value, given: Trees, aggregate: Aggregate): Value {
  const { roots, targets } = given;
  const dtype = x.dtype as Layout["dtype"];
  if (roots.length === 0) return g.full(dtype, [x.shape[0], targets], 0);
  // The least is the opposite of the greatest opposite.
  const opposite = (node: Trees["nodes"][number]): typeof node =>
    "votes" in node ? { votes: node.votes.map(([target, weight]) => [target, -weight]) } : node;
  const trees = aggregate === "MIN" ? { ...given, nodes: given.nodes.map(opposite) } : given;
  const greatest = aggregate === "MIN" || aggregate === "MAX";
  const features = x.shape[1] as number;
  const [own, keyOf] = keysOf(g, x, trees);
  const tables = tablesOf(trees, { dtype, greatest, features, keyOf });
  const keys = tables.needsSecondColumns
    ? ops.concat(g, [own, ops.where(g, ops.isNan(g, x), -GREATEST_KEY - 1, own)], 1)
    : own;
  const operands = [tables.nodes, tables.trees, tables.leaves].map((table) => g.constant(table));
  const start = g.full(dtype, [targets], greatest ? -Infinity : 0);
  const [totals] = g.emit({ kind: "routine", routine: { name: "forest", greatest } }, [keys, ...operands, start]);
  if (!greatest) return aggregate === "AVERAGE" ? ops.div(g, totals, roots.length) : totals;
  return ops.where(g, ops.equal(g, totals, -Infinity), 0, aggregate === "MIN" ? g.unary("neg", totals) : totals);
}

/** The features, as wide as the thresholds and of a known number. */
function inputOf(n: OnnxNode, thresholds: string): [x: Value, features: number] {
  const { g } = n;
  const given = featuresOf(n);
  const features = g.facts.concrete(given.shape[1]) ?? n.cannotForesee("the number of features depends on data");
  const x = g.conform(given, [given.shape[0], features], () => "");
  return [n.tensor(thresholds)?.dtype === "float64" ? g.cast(x, "float64") : x, features];
}

function withBase(n: OnnxNode, scores: Value): Value {
  const base = n.vector("base_values");
  return base ? ops.add(n.g, scores, n.g.cast(base, scores.dtype)) : scores;
}

/** One target has no other to share with, so ONNX Runtime applies only `PROBIT` to it. */
function regressed(g: Builder, scores: Value, transform: (typeof TRANSFORMS)[number]): Value {
  return scores.shape[1] === 1 && transform !== "PROBIT" ? scores : transformed(g, scores, transform);
}

function regressor(n: OnnxNode): Value {
  const [x, features] = inputOf(n, "nodes_values");
  const trees = numberedTrees(n, "target", features, n.positive("n_targets", 1));
  const scores = scoresOf(n, x, trees, n.choice("aggregate_function", "SUM", ...AGGREGATES));
  return n.g.cast(regressed(n.g, withBase(n, scores), transformOf(n)), "float32");
}

function classifier(n: OnnxNode): Value[] {
  const { g } = n;
  const [x, features] = inputOf(n, "nodes_values");
  const classes = labelsOf(n).shape[0] as number;
  const sums = scoresOf(n, x, numberedTrees(n, "class", features, classes), "SUM");
  const voted = [...new Set(n.elements("class_ids"))];
  const transform = transformOf(n);
  const finished = (scores: Value): Value => g.cast(transformed(g, scores, transform), "float32");
  if (classes !== 2 || voted.length !== 1)
    return [labelAt(n, ops.argmax(g, withBase(n, sums), 1)), finished(withBase(n, sums))];

  // Trees that vote for one of two classes give the second's score: a probability if no weight is negative, or else a margin.
  const score = ops.narrow(g, withBase(n, sums), 1, voted[0], 1);
  const isProbability = transform !== "LOGISTIC" && n.elements("class_weights").every((weight) => weight >= 0);
  const label = labelAt(n, ops.less(g, isProbability ? 0.5 : 0, ops.squeeze(g, score, 1)));
  if (voted[0] === 1 || n.elements("base_values").length === 2)
    return [
      label,
      finished(
        ops.pad(g, score, [
          [0, 0],
          [voted[0], 1 - voted[0]],
        ]),
      ),
    ];
  return [label, g.cast(bothClasses(g, score, isProbability ? "probability" : "margin", transform), "float32")];
}

function ensemble(n: OnnxNode): Value {
  const [x, features] = inputOf(n, "nodes_splits");
  const aggregate = AGGREGATES[n.int("aggregate_function", 1)] ?? n.fail("there is no such aggregate_function");
  const transform = TRANSFORMS[n.int("post_transform", 0)] ?? n.fail("there is no such post_transform");
  const scores = scoresOf(n, x, listedTrees(n, features, n.positive("n_targets")), aggregate);
  return n.g.cast(regressed(n.g, scores, transform), n.input(0).dtype);
}

export const TREES: OperatorTable = {
  TreeEnsemble: ensemble,
  TreeEnsembleClassifier: classifier,
  TreeEnsembleRegressor: regressor,
};
