/** Checks a source graph, and turns it into a model. */

import { graphToTree } from "../formats/saved/document.ts";
import type { TensorData } from "../graph/data.ts";
import { allGraphs, type SourceGraph } from "../graph/source.ts";
import { requireWithinLimits } from "../onnx/expansion-limits.ts";
import { takesRunKeys } from "../onnx/operators/random.ts";
import { findUnsupported, needsHost } from "../onnx/support.ts";
import type { Stages } from "../stages.ts";
import { decodeTraced } from "../tensor/traced/expand.ts";
import { isTraced } from "./compiling/outline.ts";
import { assembleModel, type Description, type Model, requireSupported } from "./model.ts";

/** Refuses a graph that is malformed. */
export function* describe(graph: SourceGraph): Stages<readonly [Description, TensorData[]]> {
  const { inputs, outputs } = graph;
  if (isTraced(graph)) decodeTraced(graph);
  else requireWithinLimits(graph);
  yield;
  const support = { lacks: findUnsupported(graph), needsHost: needsHost(graph) };
  const takesKeys = takesRunKeys(graph);
  const nodeCount = allGraphs(graph).reduce((count, { nodes }) => count + nodes.length, 0);
  yield;
  const { tree, tensors } = graphToTree(graph);
  yield;
  return [{ inputs, outputs, takesKeys, nodeCount, ...support, text: JSON.stringify(tree) }, tensors];
}

/** If `isOurs`, nothing else may reach the bytes of the graph's tensors afterward. */
export function* modelOf(graph: SourceGraph, isOurs: boolean): Stages<Model> {
  return requireSupported(yield* assembleModel(...(yield* describe(graph)), isOurs));
}
