/** Finds all that a model needs and we lack, before anything is compiled. */

import { allGraphs, isList, OWN_DOMAIN, type SourceGraph, type SourceNode } from "../graph/source.ts";
import { edgeTypeOf } from "./edge-types.ts";
import { elementTypeName, findDType, findFloat8, findPackedType, STRING } from "./element-types.ts";
import { findFunction } from "./functions.ts";
import { findOperator, NEWEST_OPSET } from "./operators/index.ts";
import { strayPartOf } from "./operators/microsoft-signatures.ts";
import { findHostOperator } from "./stepwise/operators.ts";
import { mentionsStrings } from "./stepwise/strings.ts";
import { liveNodes } from "./topological-order.ts";

/** A kind of thing that is not supported. */
export interface Lack {
  readonly words: string;
  /** The names of the outputs that need it. */
  readonly outputs: readonly string[];
}

export function findUnsupported(model: SourceGraph): Lack[] {
  const counts = countLacks(model);
  // The search for each output is made only for a model that lacks something.
  const own = counts.size === 0 ? [] : model.outputs.map((output) => countLacks({ ...model, outputs: [output] }));
  return [...counts].map(([lack, count]) => ({
    words: count === 0 ? lack : `${lack} (${count} ${count === 1 ? "node" : "nodes"})`,
    outputs: model.outputs.flatMap(({ name }, i) => (own[i].has(lack) ? name : [])),
  }));
}

/** With the number of nodes that need each. */
function countLacks(model: SourceGraph): Map<string, number> {
  const counts = new Map<string, number>();
  for (const node of allLiveNodes(model)) {
    const lack = node.domain === OWN_DOMAIN || findFunction(model, node) ? undefined : lackOf(node);
    if (lack !== undefined) counts.set(lack, (counts.get(lack) ?? 0) + 1);
  }
  for (const [side, values] of Object.entries({ input: model.inputs, output: model.outputs })) {
    for (const value of values)
      if (!edgeTypeOf(value)) counts.set(`${value.foreign} as the ${side} "${value.name}"`, 0);
  }
  return counts;
}

const allLiveNodes = (model: SourceGraph): SourceNode[] =>
  allGraphs({ ...model, nodes: liveNodes(model) }).flatMap(liveNodes);

/** Whether the model has strings or maps anywhere, or anything but tensors at its edge. No one compilation can then run it. */
export const needsHost = (model: SourceGraph): boolean =>
  [...model.inputs, ...model.outputs].some(({ foreign }) => foreign !== undefined) ||
  allLiveNodes(model).some((node) => mentionsStrings(node) || (findHostOperator(node) && !findOperator(node)));

function lackOf(node: SourceNode): string | undefined {
  const { domain, operator, version } = node;
  if (!findOperator(node) && !findHostOperator(node)) return domain === "" ? operator : `${domain}.${operator}`;
  const stray = domain === "com.microsoft" ? strayPartOf(node) : undefined;
  if (stray !== undefined) return `${domain}.${operator} with ${stray}`;
  if (domain !== "") return undefined;
  if (version > NEWEST_OPSET) return `opset ${version}, newer than ${NEWEST_OPSET}`;
  const type = foreignTypeOf(node);
  return type === undefined ? undefined : `${operator} of ${type}`;
}

function foreignTypeOf({ operator, attributes }: SourceNode): string | undefined {
  const value = attributes.get("value") ?? null;
  const given = isList(value) ? value[0] : (attributes.get("to") ?? attributes.get("output_dtype"));
  const code = typeof given === "bigint" ? Number(given) : 0;
  if (code === 0 || code === STRING || findDType(code)) return undefined;
  const quantizes = operator === "Constant" || operator === "QuantizeLinear";
  return (quantizes && findPackedType(code)) || ((quantizes || operator === "Cast") && findFloat8(code))
    ? undefined
    : elementTypeName(code);
}
