/**
 * Exporters spell each shape that a layer needs with several nodes, which pick sizes out of other shapes and join them.
 * Every layer does so alike, from the same sizes, so each spelling is expanded once.
 */

import { type Attribute, isList, type SourceNode } from "../graph/source.ts";
import type { OnnxValue } from "./value.ts";

const OPERATORS: ReadonlySet<string> = new Set(["Gather", "Unsqueeze", "Concat"]);

/** Whether its text says all about it. */
const isIntegral = (attribute: Attribute): boolean =>
  isList(attribute) ? attribute.every(isIntegral) : typeof attribute === "bigint";

/** Of one graph, whose values are all in scope for its later nodes. */
export class ShapeCache {
  private readonly ids: Map<OnnxValue, number> = new Map();
  private readonly results: Map<string, readonly OnnxValue[]> = new Map();

  once(node: SourceNode, operands: readonly OnnxValue[], expand: () => readonly OnnxValue[]): readonly OnnxValue[] {
    const { domain, operator, version, attributes } = node;
    if (domain !== "" || !OPERATORS.has(operator) || ![...attributes.values()].every(isIntegral)) return expand();
    const key = `${operator} ${version} ${[...attributes]} ${operands.map((operand) => this.idOf(operand))}`;
    const results = this.results.get(key) ?? expand();
    this.results.set(key, results);
    return results;
  }

  private idOf(operand: OnnxValue): number {
    if (!this.ids.has(operand)) this.ids.set(operand, this.ids.size);
    return this.ids.get(operand) as number;
  }
}
