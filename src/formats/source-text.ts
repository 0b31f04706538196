/** A source graph as text for people. Nothing reads it back. */

import { type Constant, isSealed } from "../graph/constant.ts";
import { countOf, elementsOf } from "../graph/data.ts";
import { type Attribute, isGraph, isList, isTensor, type SourceGraph, type SourceValue } from "../graph/source.ts";

/** Larger tensors are shown by their type alone. */
const MAX_SHOWN_ELEMENTS = 8;

/** For example `float32[batch, 3, ?]`, where `?` is a free axis, or `float32[...]` for an unknown rank. */
export function formatDeclared({ dtype, shape, foreign }: Omit<SourceValue, "name">): string {
  const element = foreign === "string tensor" ? "string" : (dtype ?? "any");
  return foreign && element !== "string"
    ? foreign
    : `${element}[${shape?.map((size) => size ?? "?").join(", ") ?? "..."}]`;
}

export const formatSource = (source: SourceGraph): string => `program${formatGraph(source, "")}`;

export const formatSignature = ({ inputs, outputs }: Pick<SourceGraph, "inputs" | "outputs">): string =>
  `(${formatValues(inputs)}) -> (${formatValues(outputs)})`;

function formatGraph(graph: SourceGraph, indent: string): string {
  const { constants, nodes, functions } = graph;
  const inner = `${indent}  `;
  const lines = [
    ...functions.map(
      ({ domain, operator, body }) => `function ${qualify(domain, operator)}${formatGraph(body, inner)}`,
    ),
    ...[...constants].map(([name, data]) => `${formatName(name)} = ${formatTensor(data)}`),
    ...nodes.map((node) => {
      const attributes = [...node.attributes].map(
        ([name, item]) => `${formatName(name)}=${formatAttribute(item, inner)}`,
      );
      const call = `${qualify(node.domain, node.operator)}(${[...node.inputs.map(formatName), ...attributes].join(", ")})`;
      return node.outputs.length === 0 ? call : `${node.outputs.map(formatName).join(", ")} = ${call}`;
    }),
  ];
  const body = lines.map((line) => `${inner}${line}\n`).join("");
  return `${formatSignature(graph)} {\n${body}${indent}}`;
}

const formatValues = (values: readonly SourceValue[]): string =>
  values.map((value) => `${formatName(value.name)}: ${formatDeclared(value)}`).join(", ");

const qualify = (domain: string, operator: string): string => formatName(domain ? `${domain}.${operator}` : operator);

const formatName = (name: string): string => (/^[\w./:%@-]+$/.test(name) ? name : JSON.stringify(name));

function formatTensor(data: Constant): string {
  if (isSealed(data) || countOf(data.shape) > MAX_SHOWN_ELEMENTS) return formatDeclared(data);
  return `${formatDeclared(data)} {${elementsOf(data).join(", ")}}`;
}

function formatAttribute(item: Attribute, indent: string): string {
  if (typeof item === "string") return JSON.stringify(item);
  if (typeof item !== "object" || item === null) return String(item);
  if (isList(item)) return `[${item.map((element) => formatAttribute(element, indent)).join(", ")}]`;
  if (isTensor(item)) return formatTensor(item);
  return isGraph(item) ? formatGraph(item, indent) : `@${formatName(item.reference)}`;
}
