/** Finds all that a model needs and we lack, before anything is compiled. */

import { TensorkilnError } from "../error.ts";
import {
  allGraphs,
  isList,
  OWN_DOMAIN,
  type SourceFunction,
  type SourceGraph,
  type SourceNode,
} from "../graph/source.ts";
import { elementTypeName, findDType, findPackedType } from "./element-types.ts";
import { findOperator, NEWEST_OPSET, OLDEST_OPSET } from "./operators/index.ts";
import { strayPartOf } from "./operators/microsoft-signatures.ts";
import { liveNodes } from "./topological-order.ts";

const functionTables = new WeakMap<SourceGraph, ReadonlyMap<string, SourceFunction>>();
const fullName = ({ domain, operator }: SourceFunction | SourceNode): string => JSON.stringify([domain, operator]);

export function findFunction(model: SourceGraph, node: SourceNode): SourceFunction | undefined {
  if (model.functions.length === 0) return undefined;
  const table =
    functionTables.get(model) ?? new Map(model.functions.toReversed().map((each) => [fullName(each), each]));
  functionTables.set(model, table);
  return table.get(fullName(node));
}

/** One line for each kind of thing that is not supported. */
export function findUnsupported(model: SourceGraph): string[] {
  const counts = new Map<string, number>();
  for (const node of allGraphs(model).flatMap(liveNodes)) {
    const lack = node.domain === OWN_DOMAIN || findFunction(model, node) ? undefined : lackOf(node);
    if (lack !== undefined) counts.set(lack, (counts.get(lack) ?? 0) + 1);
  }
  const edges = Object.entries({ input: model.inputs, output: model.outputs }).flatMap(([side, values]) =>
    values.flatMap(({ name, foreign }) => (foreign === undefined ? [] : `${foreign} as the ${side} "${name}"`)),
  );
  return [...[...counts].map(([lack, count]) => `${lack} (${count} ${count === 1 ? "node" : "nodes"})`), ...edges];
}

export function requireSupported(model: SourceGraph): void {
  const lines = findUnsupported(model);
  if (lines.length > 0)
    throw new TensorkilnError("unsupported", `the model needs what is not supported: ${lines.join(", ")}`);
}

/** Before opset 7 these broadcast, or took their arguments, in ways that are gone. Others kept their meaning. */
const RESHAPED_BY_OLDEST_OPSET = new Set([
  ...["Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less", "Gemm", "PRelu"],
  ...["Cast", "Concat", "Reshape", "Tile", "Pad", "Split", "Selu", "Upsample", "LpPool", "GlobalLpPool"],
  ...["BatchNormalization", "Dropout", "RNN", "GRU", "LSTM"],
]);

function lackOf(node: SourceNode): string | undefined {
  const { domain, operator, version } = node;
  if (findOperator(node) === undefined) return domain === "" ? operator : `${domain}.${operator}`;
  const stray = domain === "com.microsoft" ? strayPartOf(node) : undefined;
  if (stray !== undefined) return `${domain}.${operator} with ${stray}`;
  if (domain !== "") return undefined;
  if (version > NEWEST_OPSET) return `opset ${version}, newer than ${NEWEST_OPSET}`;
  if (version < OLDEST_OPSET && RESHAPED_BY_OLDEST_OPSET.has(operator)) return `${operator} of opset ${version}`;
  const type = foreignTypeOf(node);
  return type === undefined ? undefined : `${operator} of ${type}`;
}

function foreignTypeOf({ operator, attributes }: SourceNode): string | undefined {
  if (["value_string", "value_strings", "pool_strings"].some((name) => attributes.has(name))) return "string";
  const value = attributes.get("value") ?? null;
  const code = isList(value) ? value[0] : (attributes.get("to") ?? attributes.get("output_dtype"));
  if (typeof code !== "bigint" || code === 0n || findDType(Number(code)) !== undefined) return undefined;
  const packs = operator === "Constant" || operator === "QuantizeLinear";
  return packs && findPackedType(Number(code)) !== undefined ? undefined : elementTypeName(Number(code));
}
