/**
 * Finds attention in a graph by its structure: a product of queries and keys, elementwise work that makes scores of it,
 * their softmax along one axis, and a product with values. What is found is the same for every target. Each then says
 * which of it to run as one kernel, and the rest stays two contractions with the exponentials between them.
 */

import { isKind, type Node, producer, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { matchSoftmax } from "../optimize/softmax.ts";
import { ROLES } from "./indexing.ts";
import type { Traits } from "./traits.ts";

export interface Attention {
  /** [batch…, query, column] */
  readonly result: Value;
  /** [batch…, query, key], elementwise in the product of queries and keys. */
  readonly scores: Value;
  /** That product, and the values that lead from it to the scores. */
  readonly scoring: readonly Value[];
  /** The product of the exponentials and the values. */
  readonly weighted: Node<"contract">;
  /** The scores, and all that lies between them and the result. Nothing else uses any of it. */
  readonly inside: readonly Value[];
  /** How many queries and keys there are, the length of each, and the length of each value. */
  readonly sizes: Readonly<Record<"queries" | "keys" | "head" | "columns", Size>>;
}

export function findAttention(traits: ReadonlyMap<Value, Traits>): Attention[] {
  const found: Attention[] = [];
  for (const value of traits.keys()) {
    const attention = matchAttention(value, traits);
    if (attention) found.push(attention);
  }
  return found;
}

/** `result` as the optimiser leaves it: `(exp(s - max s) · values) × (1 / Σ exp(s - max s))`, in `float32`. */
function matchAttention(result: Value, traits: ReadonlyMap<Value, Traits>): Attention | undefined {
  const scaling = producer(result, "binary");
  const weighted = scaling?.op.fn === "mul" && result.dtype === "float32" && producer(scaling.inputs[0], "contract");
  const softmax = weighted && matchSoftmax(weighted.inputs[0], scaling.inputs[1]);
  if (!softmax) return undefined;

  const { scores, exponentials, axes, parts } = softmax;
  const last = scores.shape.length - 1;
  const inside = [scores, ...parts, weighted.outputs[0]];
  const { region } = traits.get(result) as Traits;
  const isPrivate = (value: Value): boolean =>
    traits.get(value)?.region === region &&
    traits.get(value)?.uses === (value === scores || value === exponentials ? 2 : 1);
  if (!sz.sameShape(axes, [last]) || !isBatchedProduct(weighted, last) || !inside.every(isPrivate)) return undefined;

  const paths = pathsToProducts(scores, new Set());
  const orderOf = ([product]: readonly Value[]): number => region.nodes.indexOf(product.node as Node);
  // Fusion walks backward, so of several products it is the latest that shares the scores' kernel.
  const [scoring] = paths.sort((a, b) => orderOf(b) - orderOf(a));
  const matching = scoring && producer(scoring[0], "contract");
  if (!matching || !isBatchedProduct(matching, last)) return undefined;
  const [queries, keys] = scores.shape.slice(-2);
  const head = matching.inputs[0].shape[last];
  const sizes = { queries, keys, head, columns: result.shape[last] };
  return { result, scores, scoring: scoring.slice(0, -1), weighted, inside, sizes };
}

/** Whether it is `[batch…, row, k] · [batch…, k, column]`, where the right operand may have its axes in any order. */
function isBatchedProduct({ op: { left, right, rank } }: Node<"contract">, last: number): boolean {
  const inOrder = left.length === rank && left.every((label, axis) => label === (axis === last ? rank : axis));
  return last > 0 && rank === last + 1 && inOrder && right.includes(last) && !right.includes(last - 1);
}

/** For each contraction that a value is elementwise in, a chain of values from its result to this one. */
function pathsToProducts(value: Value, seen: Set<Value>): Value[][] {
  const { node } = value;
  if (!node || seen.has(value)) return [];
  seen.add(value);
  if (isKind(node, "contract")) return [[value]];
  if (ROLES[node.op.kind] !== "map" || isKind(node, "gather")) return [];
  return node.inputs.flatMap((input) => pathsToProducts(input, seen)).map((path) => [...path, value]);
}
