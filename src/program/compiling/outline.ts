/** An outline is all that the compiler sees of a model. So its digest can key the cache, and another thread can compile it. */

import { sha256 } from "#host/formats/saved/digest";
import { compile } from "../../compile/compile.ts";
import { concatenate } from "../../formats/bytes.ts";
import { graphFromTree } from "../../formats/saved/document.ts";
import { type Constant, isSealed } from "../../graph/constant.ts";
import type { TensorHandle } from "../../graph/data.ts";
import { OWN_DOMAIN, type SourceGraph } from "../../graph/source.ts";
import { expandOnnx } from "../../onnx/expand.ts";
import { type Source, type Specialized, specialize } from "../../optimize/specialize.ts";
import type { Stages } from "../../stages.ts";
import { expandTraced } from "../../tensor/traced/expand.ts";
import type { GuardedImage, Request } from "../../variants/maker.ts";

export interface Outline {
  /** The graph in JSON, as a saved program has it. */
  readonly text: string;
  /** By the positions that the text has for them. The large ones are sealed. */
  readonly constants: readonly Constant[];
  readonly declared: Source["declared"];
}

export const isTraced = ({ nodes }: SourceGraph): boolean => nodes.some(({ domain }) => domain === OWN_DOMAIN);

export const graphOf = ({ text, constants }: Outline): SourceGraph =>
  graphFromTree(JSON.parse(text), constants, Number.POSITIVE_INFINITY);

export function digestOf({ text, constants }: Outline): string {
  const types = constants.map((data) => (isSealed(data) ? data : [data.dtype, data.shape]));
  const elements = constants.flatMap((data) => (isSealed(data) ? [] : data.bytes));
  const encoder = new TextEncoder();
  return [encoder.encode(text), encoder.encode(JSON.stringify(types)), concatenate(elements)].map(sha256).join();
}

export function sourceOf(graph: SourceGraph, declared: Source["declared"]): Source {
  const expand = isTraced(graph) ? expandTraced : expandOnnx;
  return { declared, expand: (g, inputs) => expand(g, graph, inputs) };
}

/** `graph` is the outline's. Throws `WeightNeeded` if a weight that is sealed must be read. */
export const specializeOutline = (outline: Outline, graph: SourceGraph, inputs: readonly TensorHandle[]): Specialized =>
  specialize(sourceOf(graph, outline.declared), inputs, true);

export function* compileOutline(outline: Outline, graph: SourceGraph, request: Request): Stages<GuardedImage> {
  const { inputs, donated, target } = request;
  const specialized = specializeOutline(outline, graph, inputs);
  yield;
  const numbers = new Map(outline.constants.flatMap((data, number) => (isSealed(data) ? [] : [[data.bytes, number]])));
  return { guards: specialized.guards, image: yield* compile(specialized.graph, { target, donated, numbers }) };
}
