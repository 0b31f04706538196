/** Compiles an outline on this thread. This file leads to most of the package's code, so it is loaded only when needed. */

import { type CompileOptions, compile, imageOf, planOf } from "../../compile/compile.ts";
import { invariant } from "../../error.ts";
import { isSealed } from "../../graph/constant.ts";
import type { TensorHandle } from "../../graph/data.ts";
import type { SourceGraph } from "../../graph/source.ts";
import { expandOnnx } from "../../onnx/expand.ts";
import { type Source, type Specialized, specialize } from "../../optimize/specialize.ts";
import { inSlices } from "../../runtime/pacing/pacer.ts";
import { findAppends } from "../../schedule/appends.ts";
import type { Stages } from "../../stages.ts";
import { expandTraced } from "../../tensor/traced/expand.ts";
import type { GuardedImage, Request, TestBed } from "../../variants/maker.ts";
import { tune } from "../../variants/tuner.ts";
import { bind } from "../../variants/variants.ts";
import { graphOf, isTraced, type Outline } from "./outline.ts";

export function sourceOf(graph: SourceGraph, declared: Source["declared"], roundsProducts = false): Source {
  const expand: Source["expand"] = (g, inputs) => {
    g.roundsProducts ||= roundsProducts;
    return (isTraced(graph) ? expandTraced : expandOnnx)(g, graph, inputs);
  };
  return { declared, inputs: graph.inputs, expand };
}

/** Throws `WeightNeeded` if a weight that is sealed must be read. */
export function specializeOutline(
  outline: Outline,
  inputs: readonly TensorHandle[],
  graph: SourceGraph = graphOf(outline),
): Specialized {
  const { graph: typed, guards } = specialize(sourceOf(graph, outline.declared, outline.roundsProducts), inputs, true);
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
  return {
    guards: specialized.guards,
    image: yield* compile(specialized.graph, { target, donated, numbers: numbersOf(outline), onPacking }),
  };
}

/** `compileOutline`, with the tilings that do best on the device in this call. */
export async function tuneOutline(
  outline: Outline,
  { inputs, donated, target }: Request,
  bed: TestBed,
): Promise<GuardedImage> {
  invariant(target.kind !== "reference", "the interpreter has no tilings");
  const { graph, guards } = specializeOutline(outline, inputs);
  const planned = await inSlices(planOf(graph, target, donated));
  const tuning = await tune(planned.plan, bind(guards, inputs), bed);
  return { guards, tuning, image: await inSlices(imageOf(planned, { target, donated, numbers: numbersOf(outline) })) };
}

const numbersOf = ({ constants }: Outline): CompileOptions["numbers"] =>
  new Map(constants.flatMap((data, number) => (isSealed(data) ? [] : [[data.bytes, number]])));
