/** Small ONNX programs whose work depends on their data, and a tree ensemble. */

import { int64s, node, tensor, writeModel } from "../test/onnx/write.ts";
import { Random } from "../test/random.ts";
import { floats, integers, type Tensors } from "./models.ts";

export const topTen = (): Uint8Array =>
  writeModel({
    inputs: { x: ["float32", ["rows", "n"]] },
    outputs: { values: ["float32"], indices: ["int64"] },
    constants: { k: int64s(10) },
    nodes: [node("TopK", ["x", "k"], ["values", "indices"])],
  });

export const suppressBoxes = (): Uint8Array =>
  writeModel({
    inputs: { boxes: ["float32", [1, "n", 4]], scores: ["float32", [1, "classes", "n"]], most: ["int64", [1]] },
    outputs: { kept: ["int64"] },
    constants: { overlap: tensor("float32", [1], [0.5]), least: tensor("float32", [1], [0.001]) },
    nodes: [node("NonMaxSuppression", ["boxes", "scores", "most", "overlap", "least"], "kept")],
  });

/** Few of them overlap, so nearly all are kept and compared with the rest. */
export function scatteredBoxes(count: number): Tensors {
  const random = new Random(count);
  const corners = Array.from({ length: count }, () => {
    const [y, x] = [random.real(0, 18 * count ** 0.5), random.real(0, 18 * count ** 0.5)];
    return [y, x, y + random.real(10, 30), x + random.real(10, 30)];
  }).flat();
  return {
    boxes: floats([1, count, 4], (i) => corners[i]),
    scores: floats([1, 1, count], () => random.real()),
    most: integers([1], () => count),
  };
}

export function appendInLoop(): Uint8Array {
  const [flag, list] = [["bool", []], ["sequence of float32"]] as const;
  const body = {
    inputs: { i: ["int64", []] as const, going: flag, list },
    outputs: { on: flag, longer: list },
    nodes: [
      node("Identity", ["going"], "on"),
      node("Cast", ["i"], "f", { to: 1n }),
      node("Add", ["x", "f"], "item"),
      node("SequenceInsert", ["list", "item"], "longer"),
    ],
  };
  return writeModel({
    inputs: { x: ["float32", [256]], trips: ["int64", []] },
    outputs: { y: ["float32"] },
    constants: { yes: tensor("bool", [], [1]) },
    nodes: [
      node("SequenceEmpty", [], "none"),
      node("Loop", ["trips", "yes", "none"], "all", { body }),
      node("ConcatFromSequence", ["all"], "y", { axis: 0n, new_axis: 1n }),
    ],
  });
}

/** Scales a picture so that its shorter side is 64. */
export const resizeToFit = (): Uint8Array =>
  writeModel({
    inputs: { x: ["float32", [1, 3, "h", "w"]] },
    outputs: { y: ["float32"] },
    constants: { side: tensor("float32", [1], [64]), ones: tensor("float32", [2], [1, 1]) },
    nodes: [
      node("Shape", ["x"], "sizes", { start: 2n }),
      node("Cast", ["sizes"], "reals", { to: 1n }),
      node("ReduceMin", ["reals"], "shorter"),
      node("Div", ["side", "shorter"], "scale"),
      node("Concat", ["ones", "scale", "scale"], "scales", { axis: 0n }),
      node("Resize", ["x", "", "scales"], "y", { mode: "linear" }),
    ],
  });

export const FOREST_FEATURES = 32;

/** 500 trees as XGBoost grows them by default: up to 6 deep, with some branches ending sooner. */
export function forest(): Uint8Array {
  const random = new Random(500);
  const nodes: Record<string, bigint | number | string>[] = [];
  const leaves: Record<string, bigint | number>[] = [];
  for (let treeids = 0n; treeids < 500n; treeids++) {
    let count = 0n;
    const grow = (depth: number): bigint => {
      const nodeids = count++;
      const own = {
        treeids,
        nodeids,
        modes: "LEAF",
        featureids: 0n,
        values: 0,
        truenodeids: 0n,
        falsenodeids: 0n,
        missing_value_tracks_true: 0n,
      };
      nodes.push(own);
      if (depth === 6 || (depth > 2 && random.chance(0.15)))
        leaves.push({ treeids, nodeids, ids: 0n, weights: random.real(-0.1, 0.1) });
      else {
        Object.assign(own, {
          modes: "BRANCH_LT",
          featureids: BigInt(random.integer(0, FOREST_FEATURES - 1)),
          values: random.real(-1.5, 1.5),
        });
        Object.assign(own, {
          missing_value_tracks_true: BigInt(random.integer(0, 1)),
          truenodeids: grow(depth + 1),
          falsenodeids: grow(depth + 1),
        });
      }
      return nodeids;
    };
    grow(0);
  }
  const columns = (prefix: string, rows: typeof nodes): [string, (bigint | number | string)[]][] =>
    Object.keys(rows[0]).map((key) => [`${prefix}_${key}`, rows.map((row) => row[key])]);
  const attributes = {
    ...Object.fromEntries([...columns("nodes", nodes), ...columns("target", leaves)]),
    n_targets: 1n,
  };
  return writeModel({
    inputs: { x: ["float32", ["rows", FOREST_FEATURES]] },
    outputs: { y: ["float32"] },
    nodes: [node("ai.onnx.ml.TreeEnsembleRegressor", ["x"], "y", attributes)],
  });
}
