/** Finds attention by its structure: a product of scores, their softmax along one axis, and a product with values. */

import { isKind, type Node, producer, uniformValue, type Value } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import { ROLES } from "./indexing.ts";
import type { Traits } from "./traits.ts";

export interface Attention {
  /** Elementwise in the product of queries and keys. */
  readonly scores: Value;
  /** The product of the exponentials and the values. */
  readonly weighted: Node<"contract">;
  /** All that lies between the operands and the result, the scores included. Nothing else uses any of it. */
  readonly inside: readonly Value[];
}

/** A thread keeps one query and one row of results in its registers. */
const MAX_HEAD_SIZE = 64;
/** Threads share keys, so with fewer queries than this the two products are faster apart. */
const MIN_QUERIES = 16;

/** `result` as the optimiser leaves it: `(exp(s - max s) · values) × (1 / Σ exp(s - max s))`, in `float32`. */
export function matchAttention(
  result: Value,
  traits: ReadonlyMap<Value, Traits>,
  stored: ReadonlySet<Value>,
): Attention | undefined {
  const inside: Value[] = [];
  /** The node that makes a value that is used exactly this often, within the result's region. */
  const own = (value: Value | undefined, uses = 1): Node | undefined => {
    const known = value && traits.get(value);
    if (!value || known?.uses !== uses || known.region !== traits.get(result)?.region) return undefined;
    inside.push(value);
    return value.node;
  };
  const operandsOf = (node: Node | undefined, fn: string): readonly Value[] =>
    node && "fn" in node.op && node.op.fn === fn ? node.inputs : [];
  /** Looks through the broadcasts, and the axes of size 1, that bring a row's statistic back to a shape. */
  const statistic = (value: Value | undefined): Node | undefined => {
    const node = own(value);
    return node && (isKind(node, "broadcast") || isKind(node, "reshape")) ? statistic(node.inputs[0]) : node;
  };

  const [product, scale] = result.dtype === "float32" ? operandsOf(producer(result, "binary"), "mul") : [];
  const weighted = own(product);
  if (!weighted || !isKind(weighted, "contract")) return undefined;
  const [exponentials] = weighted.inputs;
  const [scores, peak] = operandsOf(own(operandsOf(own(exponentials, 2), "exp")[0]), "sub");
  const [one, total] = operandsOf(statistic(scale), "div");
  if (!own(scores, 2) || !stored.has(scores) || !total || uniformValue(one) !== 1) return undefined;

  // The scores are [batch…, query, key], and the result is [batch…, query, column].
  const last = scores.shape.length - 1;
  const reduces = (node: Node | undefined, fn: string, x: Value): boolean =>
    node !== undefined && isKind(node, "reduce") && operandsOf(node, fn)[0] === x && `${node.op.axes}` === `${last}`;
  const isPerRow = (x: Value): boolean =>
    sz.sameShape(producer(x, "broadcast")?.inputs[0].shape ?? [], scores.shape.with(last, 1));
  const fits =
    reduces(statistic(peak), "max", scores) &&
    reduces(statistic(total), "add", exponentials) &&
    [peak, scale].every(isPerRow) &&
    isBatchedProduct(weighted, last) &&
    [scores.shape[last - 1], scores.shape[last]].every((length) => sz.interval(length)[1] >= MIN_QUERIES) &&
    isHead(result.shape[last]);
  const matching = fits ? productUnder(scores, stored) : undefined;
  if (!matching || !isBatchedProduct(matching, last)) return undefined;
  return isHead(matching.inputs[0].shape[matching.op.left.indexOf(last + 1)])
    ? { scores, weighted, inside }
    : undefined;
}

const isHead = (size: sz.Size): boolean => typeof size === "number" && size > 1 && size <= MAX_HEAD_SIZE;

/** Whether it is `[batch…, row, k] · [batch…, k, column]`, where the right operand may have its axes in any order. */
function isBatchedProduct({ op: { left, right, rank } }: Node<"contract">, last: number): boolean {
  const inOrder = left.length === rank && left.every((label, axis) => label === (axis === last ? rank : axis));
  return last > 0 && rank === last + 1 && inOrder && right.includes(last) && !right.includes(last - 1);
}

/** The contraction whose epilogue computes a value element for element, in the same kernel. */
function productUnder({ node }: Value, stored: ReadonlySet<Value>): Node<"contract"> | undefined {
  if (node && isKind(node, "contract")) return node;
  if (!node || ROLES[node.op.kind] !== "map" || isKind(node, "gather")) return undefined;
  const inlined = node.inputs.filter((input) => !stored.has(input));
  return inlined.reduce<Node<"contract"> | undefined>((found, x) => found ?? productUnder(x, stored), undefined);
}
