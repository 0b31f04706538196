/** Compiles an outline on this thread. This file leads to most of the package's code, so it is loaded only when needed. */

import { type CompileOptions, compile } from "../../compile/compile.ts";
import { isSealed } from "../../graph/constant.ts";
import type { TensorHandle } from "../../graph/data.ts";
import type { SourceGraph } from "../../graph/source.ts";
import { expandOnnx } from "../../onnx/expand.ts";
import { type Source, type Specialized, specialize } from "../../optimize/specialize.ts";
import { findAppends } from "../../schedule/appends.ts";
import type { Stages } from "../../stages.ts";
import { expandTraced } from "../../tensor/traced/expand.ts";
import type { GuardedImage, Request } from "../../variants/maker.ts";
import { graphOf, isTraced, type Outline } from "./outline.ts";

export function sourceOf(graph: SourceGraph, declared: Source["declared"]): Source {
  const expand = isTraced(graph) ? expandTraced : expandOnnx;
  return { declared, inputs: graph.inputs, expand: (g, inputs) => expand(g, graph, inputs) };
}

/** Throws `WeightNeeded` if a weight that is sealed must be read. */
export function specializeOutline(
  outline: Outline,
  inputs: readonly TensorHandle[],
  graph: SourceGraph = graphOf(outline),
): Specialized {
  const { graph: typed, guards } = specialize(sourceOf(graph, outline.declared), inputs, true);
  return { graph: { ...typed, appends: findAppends(typed) }, guards };
}

/** `graph` is the outline's, if the caller has it already. */
export function* compileOutline(
  outline: Outline,
  request: Request,
  graph?: SourceGraph,
  onPacking?: CompileOptions["onPacking"],
): Stages<GuardedImage> {
  const { inputs, donated, target } = request;
  const specialized = specializeOutline(outline, inputs, graph);
  yield;
  const numbers = new Map(outline.constants.flatMap((data, number) => (isSealed(data) ? [] : [[data.bytes, number]])));
  return {
    guards: specialized.guards,
    image: yield* compile(specialized.graph, { target, donated, numbers, onPacking }),
  };
}
