/**
 * A graph is a function of its inputs, so a model that draws random numbers takes one input more than it declares: the
 * run's keys. That keeps every seed out of the graph and its code.
 */

import { allGraphs, type SourceGraph, type SourceNode } from "../graph/source.ts";
import { RANDOM } from "./operators/random.ts";

/**
 * Two keys of `ops/random.ts`, as rows. The first is for nodes with no `seed` of their own. The second is for those with
 * one, and depends only on how many runs came before.
 */
export const RUN_KEYS = { dtype: "uint32", shape: [2, 2] } as const;

/** Dropout draws only in training, which its third input asks for. */
const mayDraw = ({ domain, operator, inputs }: SourceNode): boolean =>
  domain === "" && Object.hasOwn(RANDOM, operator) && (operator !== "Dropout" || Boolean(inputs[2]));

export const takesRunKeys = (model: SourceGraph): boolean => allGraphs(model).some(({ nodes }) => nodes.some(mayDraw));
