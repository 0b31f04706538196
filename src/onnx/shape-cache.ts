/**
 * Exporters compute each shape that a layer needs with several nodes, which pick sizes out of other shapes and join
 * them. Every layer repeats those nodes on the same sizes, so their results are cached.
 */

import { type Attribute, isList, type SourceNode } from "../graph/source.ts";
import type { OnnxValue } from "./value.ts";

const OPERATORS: ReadonlySet<string> = new Set(["Gather", "Unsqueeze", "Concat"]);

/** Whether it holds only integers, so that its text can be part of a key. */
const isIntegral = (attribute: Attribute): boolean =>
  isList(attribute) ? attribute.every(isIntegral) : typeof attribute === "bigint";

/** A cache serves one graph, since only there is every earlier result in scope. */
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
