/** The types of routines and procedures. */

import { isFloat } from "./dtype.ts";
import type { ResultType, TensorType } from "./graph.ts";
import { CHUNK_KEYS, FOREST_NODE, FOREST_TREE, type Procedure, type Routine } from "./routines.ts";
import * as sz from "./size.ts";

/** Undefined if the operands are not as the routine needs them. */
export function routineTypes(routine: Routine, operands: readonly TensorType[]): ResultType[] | undefined {
  const [{ dtype, shape }] = operands;
  const ranks = operands.map((operand) => operand.shape.length).join();
  const onlyIf = (holds: boolean, ...types: ResultType[]): ResultType[] | undefined => (holds ? types : undefined);
  const isMatrices = operands.length === 1 && shape.length >= 2;
  switch (routine.name) {
    case "argsort":
      return onlyIf(operands.length === 1 && shape.length > 0, { dtype: "int32", shape });
    case "uniqueRows":
      return onlyIf(ranks === "2", { dtype: "int32", shape: [null] }, { dtype: "int32", shape: [shape[0]] });
    case "fourier":
      return onlyIf(isMatrices && isFloat(dtype) && shape.at(-1) === 2, { dtype, shape });
    case "derived":
      return [{ dtype, shape }];
    case "determinant":
      return onlyIf(isMatrices, { dtype, shape: shape.slice(0, -2) });
    case "nonMaxSuppression": {
      const scores = operands[1]?.shape;
      const fits = ranks === "3,3,0,0,0" && isFloat(dtype) && sz.sameShape(shape, [scores[0], scores[2], 4]);
      return onlyIf(fits, { dtype: "int64", shape: [null, 3] });
    }
    case "forest":
      return ranks === "2,2,2,2,1" && isForest(operands)
        ? procedureTypes({ ...routine, name: "walkTrees" }, operands)
        : undefined;
  }
}

function isForest([keys, nodes, trees, leaves, start]: readonly TensorType[]): boolean {
  const counts = [keys.shape[1], nodes.shape[0], leaves.shape[0], leaves.shape[1], start.shape[0]];
  return (
    [keys, nodes, trees].every(({ dtype }) => dtype === "int32") &&
    (leaves.dtype === "float32" || leaves.dtype === "float64") &&
    leaves.dtype === start.dtype &&
    counts.every((count) => typeof count === "number" && count > 0 && count < MAX_FOREST_COUNT) &&
    leaves.shape[1] <= start.shape[0] &&
    nodes.shape[1] === FOREST_NODE.size &&
    trees.shape[1] === FOREST_TREE.size
  );
}

/** The offset of a node, in bytes, then fits an int32. */
const MAX_FOREST_COUNT = 2 ** 27;

export function procedureTypes(procedure: Procedure, operands: readonly TensorType[]): ResultType[] {
  const [{ shape }, second] = operands;
  switch (procedure.name) {
    case "mergeRuns":
      return [{ dtype: "int64", shape }];
    case "leastKeys":
      return [{ dtype: "int64", shape: [shape[0], sz.ceilDiv(shape[1], CHUNK_KEYS), second.shape[0]] }];
    case "walkTrees":
      return [{ dtype: operands[4].dtype, shape: [shape[0], operands[4].shape[0]] }];
  }
}
