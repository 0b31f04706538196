/** `ai.onnx.ml` against ONNX Runtime. */

import { describe, expect, test } from "vitest";
import { HAS_FLOAT64 } from "../devices.ts";
import { Random } from "../random.ts";
import { type Case, check, fed, floats } from "./cases.ts";
import { noise, run } from "./run.ts";
import { int64s, node, tensor } from "./write.ts";

const ours = (cases: Case[]) => check(cases.map(([operator, ...rest]) => [`ai.onnx.ml.${operator}`, ...rest]));
const numbers = (count: number, seed = 0) =>
  Array.from({ length: count }, (_, i) => Math.sin(seed + 1 + i * 2.3) + 1e-3);
const labels = (count: number) => Array.from({ length: count }, (_, i) => BigInt(10 + 3 * i));
const TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"];
const [x, both] = [noise([7, 4]), { outputs: 2 }];

/** Thresholds and features share a few values, so that ties are common. */
const LEVELS = [-1.5, -0, 0, 0.1, 0.25, 1e-42, Infinity];
const MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"];

function forest(prefix: string, targets: number[], weight: (u: number) => number, trees = 9) {
  const random = new Random(targets.length);
  const [nodes, votes] = [[], []];
  for (let tree = 0; tree < trees; tree++) {
    let next = 0;
    const grow = (depth: number): number => {
      const own = {
        treeids: tree,
        nodeids: next++,
        featureids: 0,
        truenodeids: 0,
        falsenodeids: 0,
        missing_value_tracks_true: 0,
        modes: "LEAF",
        values: 0,
      };
      nodes.push(own);
      if (depth === 0 || random.integer(0, 5) === 0) {
        for (const ids of targets)
          votes.push({ treeids: tree, nodeids: own.nodeids, ids, weights: weight(random.integer(0, 999) / 1000) });
      } else {
        Object.assign(own, {
          modes: `BRANCH_${random.pick(MODES)}`,
          values: random.pick(LEVELS),
          featureids: random.integer(0, 3),
          missing_value_tracks_true: random.integer(0, 1),
        });
        Object.assign(own, { truenodeids: grow(depth - 1), falsenodeids: grow(depth - 1) });
      }
      return own.nodeids;
    };
    grow(4);
  }
  const columns = (start: string, rows: object[]) =>
    Object.keys(rows[0]).map((key) => [
      `${start}_${key}`,
      rows.map((row) => (["modes", "values", "weights"].includes(key) ? row[key] : BigInt(row[key]))),
    ]);
  return Object.fromEntries([...columns("nodes", nodes), ...columns(prefix, votes)]);
}

const rows = (count: number, dtype: "float32" | "float64" = "float32") => {
  const random = new Random(count);
  return tensor(dtype, [count, 4], () => random.pick([...LEVELS, NaN, -Infinity, 0.2]));
};
const [margin, chance] = [(u: number) => u - 0.5, (u: number) => u / 9];

describe("tree ensembles", () => {
  ours([
    ...["SUM", "AVERAGE", "MIN", "MAX"].map(
      (kind): Case => [
        "TreeEnsembleRegressor",
        [rows(67)],
        { ...forest("target", [0, 1, 2], margin), n_targets: 3n, aggregate_function: kind, base_values: numbers(3) },
      ],
    ),
    ...[1, 200].map(
      (count): Case => [
        "TreeEnsembleRegressor",
        [rows(count)],
        { ...forest("target", [0], margin, 70), n_targets: 1n },
      ],
    ),
    ...TRANSFORMS.flatMap((post_transform): Case[] => [
      ["TreeEnsembleRegressor", [rows(9)], { ...forest("target", [0], margin), n_targets: 1n, post_transform }],
      ["TreeEnsembleRegressor", [rows(9)], { ...forest("target", [0, 1], margin), n_targets: 2n, post_transform }],
      ...[[0, 1, 2], [0], [1]].flatMap((targets) =>
        [margin, chance].flatMap((weight) =>
          [0, 1, 2].flatMap((bases): Case[] => {
            const classes = Math.max(targets.length, 2);
            const base =
              bases === 0 ? {} : { base_values: numbers(bases === 1 ? 1 : classes).map((value) => value / 9) };
            // Where ONNX Runtime's label contradicts its own scores, ours follows the scores.
            const contradicts =
              classes === 2 &&
              ((weight === chance && post_transform === "LOGISTIC") || (targets[0] === 1 && bases > 0));
            if ((bases === 1 && classes > 2) || contradicts) return [];
            return [
              [
                "TreeEnsembleClassifier",
                [rows(20)],
                {
                  ...forest("class", targets, weight),
                  classlabels_int64s: classes > 2 ? labels(3) : [0n, 1n],
                  post_transform,
                  ...base,
                },
                both,
              ],
            ];
          }),
        ),
      ),
    ]),
    ["TreeEnsembleRegressor", [rows(9)], { ...forest("target", [0], chance), n_targets: 1n, post_transform: "PROBIT" }],
    ...(HAS_FLOAT64
      ? [["TreeEnsembleRegressor", [rows(50, "float64")], { ...forest("target", [0], margin), n_targets: 1n }] as Case]
      : []),
  ]);

  const stump = {
    ...{
      nodes_treeids: [0n, 0n, 0n],
      nodes_nodeids: [0n, 1n, 2n],
      nodes_featureids: [3n, 0n, 0n],
      nodes_values: [0.5, 0, 0],
    },
    ...{
      nodes_modes: ["BRANCH_LEQ", "LEAF", "LEAF"],
      nodes_truenodeids: [1n, 0n, 0n],
      nodes_falsenodeids: [2n, 0n, 0n],
    },
    ...{
      target_treeids: [0n, 0n],
      target_nodeids: [1n, 2n],
      target_ids: [0n, 0n],
      target_weights: [1.5, 2.5],
      n_targets: 1n,
    },
  };
  test.each([
    [{ nodes_modes: ["BRANCH_LEQ", "LEAF", "BRANCH_LT"] }, /cycle/],
    [{ nodes_truenodeids: [0n, 0n, 0n] }, /cycle/],
    [{ nodes_featureids: [4n, 0n, 0n] }, /feature 4, of 4/],
    [{ nodes_featureids: [-1n, 0n, 0n] }, /feature -1/],
    [{ nodes_falsenodeids: [7n, 0n, 0n] }, /no node 7/],
    [{ nodes_nodeids: [0n, 1n, 1n] }, /two nodes/],
    [{ target_ids: [0n, 1n] }, /target 1, of 1/],
    [{ nodes_values: [0.5] }, /differ in length/],
    [{ nodes_modes: ["BRANCH_XOR", "LEAF", "LEAF"] }, /unknown mode/],
  ])("a malformed tree is a model error: %o", (change, message) => {
    const model = {
      outputs: ["y"],
      nodes: [node("ai.onnx.ml.TreeEnsembleRegressor", ["x"], "y", { ...stump, ...change })],
    };
    expect(() => run(model, { x })).toThrow(
      expect.objectContaining({ code: "model", message: expect.stringMatching(message) }),
    );
  });
});

describe("linear models and support vector machines", () => {
  const machine = (classes: number) => ({
    ...{
      classlabels_ints: labels(classes),
      vectors_per_class: Array(classes).fill(2n),
      support_vectors: numbers(8 * classes),
    },
    ...{
      coefficients: numbers(2 * classes * (classes - 1), 1),
      rho: numbers((classes * (classes - 1)) / 2, 2),
      kernel_params: [0.3, 0.5, 3],
    },
  });
  ours([
    ...TRANSFORMS.flatMap((post_transform): Case[] => [
      ...[1, 2, 3].map(
        (count): Case => [
          "LinearClassifier",
          [x],
          {
            coefficients: numbers(4 * count),
            intercepts: numbers(count, 1),
            classlabels_ints: labels(Math.max(count, 2)),
            post_transform,
          },
          both,
        ],
      ),
      ...[1, 3].map(
        (count): Case => [
          "LinearRegressor",
          [x],
          { coefficients: numbers(4 * count), intercepts: numbers(count, 1), targets: BigInt(count), post_transform },
        ],
      ),
      ...[2, 3].map(
        (classes): Case => ["SVMClassifier", [x], { ...machine(classes), kernel_type: "RBF", post_transform }, both],
      ),
    ]),
    ...["LINEAR", "POLY", "RBF", "SIGMOID"].flatMap((kernel_type): Case[] => [
      ["SVMClassifier", [x], { ...machine(4), kernel_type, prob_a: numbers(6, 3), prob_b: numbers(6, 4) }, both],
      [
        "SVMRegressor",
        [x],
        {
          kernel_type,
          n_supports: 3n,
          support_vectors: numbers(12),
          coefficients: numbers(3),
          rho: [0.25],
          kernel_params: [0.3, 0.5, 3],
        },
      ],
    ]),
    ["SVMClassifier", [x], { ...machine(2), kernel_type: "RBF", prob_a: [-1.5], prob_b: [0.25] }, both],
    [
      "SVMClassifier",
      [x],
      { classlabels_ints: labels(3), coefficients: numbers(12), rho: [0.25], kernel_params: [0.5, 0.5, 0.5] },
      both,
    ],
    ["SVMRegressor", [x], { coefficients: numbers(4), rho: [0.25], one_class: 1n, kernel_params: [0.5, 0.5, 0.5] }],
  ]);
});

describe("features", () =>
  ours([
    ["Scaler", [x], { offset: numbers(4), scale: numbers(4, 1) }],
    ["Scaler", [tensor("int64", [2, 2], [1, 2, 3, 4])], { offset: [0.5], scale: [1.5] }],
    ...["MAX", "L1", "L2"].map(
      (norm): Case => ["Normalizer", [tensor("float32", [3, 2], [0, 0, -3, -4, 1, -5])], { norm }],
    ),
    [
      "Imputer",
      [tensor("float32", [2, 2], [NaN, 1, 2, NaN])],
      { imputed_value_floats: [5.5, 6.5], replaced_value_float: NaN },
    ],
    ["Imputer", [tensor("int64", [2, 2], [-1, 1, 2, -1])], { imputed_value_int64s: [7n], replaced_value_int64: -1n }],
    ["Binarizer", [x], { threshold: 0.25 }],
    ["OneHotEncoder", [tensor("int64", [2, 2], [13, 10, 99, 16])], { cats_int64s: labels(3) }],
    ["OneHotEncoder", [floats(10.5, 16)], { cats_int64s: labels(3) }],
    ["ArrayFeatureExtractor", [x, fed(int64s(3, 0, 3))]],
    ["FeatureVectorizer", [x, fed(noise([7, 2]))], { inputdimensions: [3n, 4n] }],
    ["LabelEncoder", [int64s(13, 5, 10)], { keys_int64s: labels(3), values_floats: numbers(3), default_float: 0.5 }],
    ["LabelEncoder", [floats(0.5, 2.5, 7)], { keys_floats: [2.5, 0.5], values_int64s: labels(2) }],
  ]));
