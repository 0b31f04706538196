/** A source graph that has been checked, and parted into its weights and the outline that the compiler sees. */

import { graphToTree } from "../formats/saved/document.ts";
import { type Constant, MAX_READABLE_ELEMENTS, seal } from "../graph/constant.ts";
import { countOf, type TensorData } from "../graph/data.ts";
import { allGraphs, type SourceGraph, type SourceValue } from "../graph/source.ts";
import { requireWithinLimits } from "../onnx/expansion-limits.ts";
import { RUN_KEYS, takesRunKeys } from "../onnx/run-keys.ts";
import { requireSupported } from "../onnx/support.ts";
import type { Source } from "../optimize/specialize.ts";
import { HostWeight } from "../runtime/weight.ts";
import type { Stages } from "../stages.ts";
import { decodeTraced } from "../tensor/traced/expand.ts";
import { graphOf, isTraced, type Outline } from "./compiling/outline.ts";

export interface Model {
  readonly inputs: readonly SourceValue[];
  readonly outputs: readonly SourceValue[];
  /** Whether it draws random numbers. It then takes a run's keys as one more input, after its own. */
  readonly takesKeys: boolean;
  /** In its nested graphs and functions too. */
  readonly nodeCount: number;
  readonly outline: Outline;
  /** Beside the outline's constants. */
  readonly weights: readonly HostWeight[];
}

/** Smaller weights hold too few whole pages to be worth taking back. */
const MIN_RECLAIMED_BYTES = 64 * 1024;

/** Refuses a graph that is malformed or unsupported. If `isOurs`, nothing else may reach its tensors' bytes afterward. */
export function* modelOf(graph: SourceGraph, isOurs: boolean): Stages<Model> {
  const { inputs, outputs } = graph;
  if (isTraced(graph)) decodeTraced(graph);
  else {
    requireSupported(graph);
    yield;
    requireWithinLimits(graph);
  }
  const takesKeys = takesRunKeys(graph);
  const nodeCount = allGraphs(graph).reduce((count, { nodes }) => count + nodes.length, 0);
  const declared: Source["declared"] = [...inputs.map(({ shape }) => shape), ...(takesKeys ? [RUN_KEYS.shape] : [])];
  yield;
  const { tree, tensors } = graphToTree(graph);
  yield;
  const text = JSON.stringify(tree);
  const constants: Constant[] = [];
  for (const [number, data] of tensors.entries()) {
    yield;
    constants.push(countOf(data.shape) > MAX_READABLE_ELEMENTS ? seal(data, number) : detached(data));
  }
  const shared = overlapping(tensors);
  const weights = tensors.map(
    (data) => new HostWeight(data, isOurs && data.bytes.length >= MIN_RECLAIMED_BYTES && !shared.has(data)),
  );
  return { inputs, outputs, takesKeys, nodeCount, outline: { text, constants, declared }, weights };
}

/** The graph with all its elements, to save or to differentiate. Weights that a device has taken come back for good. */
export const wholeGraph = ({ outline, weights }: Model): SourceGraph =>
  graphOf({ ...outline, constants: weights.map((weight) => weight.pin()) });

/** A copy that is no view of a model's file, since sending a view to another thread would send the file. */
export const detached = ({ dtype, shape, bytes }: TensorData): TensorData => ({ dtype, shape, bytes: bytes.slice() });

/** The tensors that share bytes with another, as two may in a file of external data. */
function overlapping(tensors: readonly TensorData[]): Set<TensorData> {
  const found = new Set<TensorData>();
  /** For each buffer, the tensor that reaches furthest so far. */
  const furthest = new Map<ArrayBufferLike, TensorData>();
  const endOf = ({ bytes }: TensorData): number => bytes.byteOffset + bytes.length;
  for (const data of tensors.toSorted((a, b) => a.bytes.byteOffset - b.bytes.byteOffset)) {
    const earlier = furthest.get(data.bytes.buffer);
    if (earlier && endOf(earlier) > data.bytes.byteOffset) found.add(earlier).add(data);
    if (!earlier || endOf(data) > endOf(earlier)) furthest.set(data.bytes.buffer, data);
  }
  return found;
}
