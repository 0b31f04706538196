/**
 * Finds attention in a graph by its structure: a product of queries and keys, elementwise work that makes scores of it,
 * their softmax along one axis, and a product with values. What is found is the same for every target. Each then says
 * which of it to run as one kernel, and the rest stays two contractions with the exponentials between them.
 */

import { bytesOf } from "../graph/dtype.ts";
import { isKind, type Node, producer, type Value } from "../graph/graph.ts";
import { costOf } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { SoftmaxGuard } from "../kernel/kernel.ts";
import { binary, match, named, primitive, repeating } from "../optimize/pattern.ts";
import { matchSoftmax, type Softmax } from "../optimize/softmax.ts";
import { ROLES } from "./indexing.ts";
import type { Traits } from "./traits.ts";

export interface Attention {
  /** [batch…, query, column] */
  readonly result: Value;
  /** [batch…, query, key], elementwise in the product of queries and keys. */
  readonly scores: Value;
  /** That product, and the values that lead from it to the scores. */
  readonly scoring: readonly Value[];
  /** What else the scores are made of, that is as large as they are and cheaper to compute than to load. */
  readonly masks: readonly Value[];
  readonly guard: SoftmaxGuard;
  /** The product of the queries and the keys. */
  readonly matching: Node<"contract">;
  /** The product of the weights and the values. */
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

/** The second product and its softmax, with the values that only join the two, and how often each of those is used. */
interface Weighting {
  readonly weighted: Node<"contract">;
  readonly softmax: Softmax;
  readonly guard: SoftmaxGuard;
  readonly links: readonly (readonly [Value, number])[];
}

const guardOf = ({ isGuarded }: Softmax): SoftmaxGuard => (isGuarded ? "blind" : "none");

/** As the optimiser leaves it where it can: `(exp(s - max s) · values) × (1 / Σ exp(s - max s))`. */
function matchScaledProduct(result: Value): Weighting | undefined {
  const scaling = producer(result, "binary");
  const weighted = scaling?.op.fn === "mul" ? producer(scaling.inputs[0], "contract") : undefined;
  const softmax = scaling && weighted && matchSoftmax(weighted.inputs[0], scaling.inputs[1]);
  // With no keys this form is 0·∞, where the others and the kernel give 0.
  if (!softmax || !sz.provesNonNegative(sz.sub(softmax.scores.shape.at(-1) ?? 0, 1))) return undefined;
  return { weighted, softmax, guard: guardOf(softmax), links: [[weighted.outputs[0], 1]] };
}

const WEIGHTS = named("weights", binary("mul", named("exponentials"), named("scale")));
const IS_NAN = primitive("compare", ({ fn }) => fn === "notEqual", WEIGHTS, WEIGHTS);
const CLEARED = primitive("select", () => true, named("isNan", IS_NAN), repeating(0), WEIGHTS);

/** As it is written, and as it stays where there may be no keys: `softmax(s) · values`. */
function matchWeights(result: Value): Weighting | undefined {
  const weighted = producer(result, "contract");
  const found = weighted && match(WEIGHTS, weighted.inputs[0]);
  const softmax = found && matchSoftmax(found.exponentials, found.scale);
  return softmax && { weighted, softmax, guard: guardOf(softmax), links: [[found.weights, 1]] };
}

/** As PyTorch exports it with a mask: `where(isNaN(w), 0, w) · values`, for `w = softmax(s)`. */
function matchClearedWeights(result: Value): Weighting | undefined {
  const weighted = producer(result, "contract");
  const found = weighted && match(CLEARED, weighted.inputs[0]);
  const softmax = found && matchSoftmax(found.exponentials, found.scale);
  if (!softmax) return undefined;
  const links = [
    [weighted.inputs[0], 1],
    [found.isNan, 1],
    [found.weights, 3],
  ] as const;
  return { weighted, softmax, guard: "all", links };
}

function matchAttention(result: Value, traits: ReadonlyMap<Value, Traits>): Attention | undefined {
  if (result.dtype !== "float32") return undefined;
  const weighting = matchScaledProduct(result) ?? matchWeights(result) ?? matchClearedWeights(result);
  if (!weighting) return undefined;

  const { weighted, softmax, guard, links } = weighting;
  const { scores, exponentials, axes, parts } = softmax;
  const last = scores.shape.length - 1;
  const uses = new Map([...parts.map((part) => [part, 1] as const), [scores, 2], [exponentials, 2], ...links]);
  const inside = [...uses.keys()];
  const { region } = traits.get(result) as Traits;
  const isPrivate = (value: Value): boolean =>
    traits.get(value)?.region === region && traits.get(value)?.uses === uses.get(value);
  if (!sz.sameShape(axes, [last]) || !isBatchedProduct(weighted, last) || !inside.every(isPrivate)) return undefined;

  const paths = pathsToProducts(scores, new Set());
  const orderOf = ([product]: readonly Value[]): number => region.nodes.indexOf(product.node as Node);
  // Fusion walks backward, so of several products it is the latest that shares the scores' kernel.
  const [scoring] = paths.sort((a, b) => orderOf(b) - orderOf(a));
  const matching = scoring && producer(scoring[0], "contract");
  if (matching?.outputs[0].dtype !== "float32" || !isBatchedProduct(matching, matching.op.rank - 1)) return undefined;
  const [queries, keys] = scores.shape.slice(-2);
  const head = matching.inputs[0].shape[matching.op.rank - 1];
  const sizes = { queries, keys, head, columns: result.shape[last] };
  return {
    result,
    scores,
    scoring: scoring.slice(0, -1),
    masks: masksOf(scoring),
    guard,
    matching,
    weighted,
    inside,
    sizes,
  };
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
  if (!isElementwise(node) && !regroupsBatch(node)) return [];
  return node.inputs.flatMap((input) => pathsToProducts(input, seen)).map((path) => [...path, value]);
}

const isElementwise = (node: Node): boolean => ROLES[node.op.kind] === "map" && !isKind(node, "gather");

/** Whether it is a layout that leaves the last two axes alone, as a reshape between [batch, heads] and their product does. */
const regroupsBatch = ({ op, inputs, outputs }: Node): boolean =>
  op.kind === "reshape" && sz.sameShape(inputs[0].shape.slice(-2), outputs[0].shape.slice(-2));

/** A mask of more operations than this is stored. */
const MAX_MASK_COST = 16;

function masksOf(scoring: readonly Value[]): Value[] {
  const terms = scoring.slice(1).flatMap(({ node }) => (node as Node).inputs.filter((x) => !scoring.includes(x)));
  return terms.flatMap((term) => {
    const parts = new Set<Value>();
    return isMadeOfVectors(term, parts) ? [...parts] : [];
  });
}

/** Whether a value is a few vector operations on what varies with the query alone or the key alone. They join `parts`. */
function isMadeOfVectors(value: Value, parts: Set<Value>): boolean {
  const { node, shape } = value;
  if (shape.length < 2 || shape.slice(-2).includes(1) || parts.has(value)) return true;
  if (!node) return false;
  if (isKind(node, "broadcast") || regroupsBatch(node)) return isMadeOfVectors(node.inputs[0], parts);
  const cost = [...parts.add(value)].reduce((sum, part) => sum + costOf((part.node as Node).op), 0);
  const isNarrow = node.inputs.every(({ dtype }) => bytesOf(dtype) <= 4);
  return (
    isElementwise(node) && isNarrow && cost <= MAX_MASK_COST && node.inputs.every((x) => isMadeOfVectors(x, parts))
  );
}
