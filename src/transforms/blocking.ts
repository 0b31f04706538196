/**
 * Keeps the gradient of long attention from needing memory for every query and key at once.
 *
 * The backward pass reads the forward pass's values, and attention's scores are far larger than its operands. But a loop's
 * backward pass runs each trip again, and keeps none of its values. So before it is differentiated, attention becomes a loop
 * over blocks of queries. It is known by its structure: a product, a softmax's maximum, and a second product.
 */

import { Builder } from "../graph/builder.ts";
import { atLeast } from "../graph/condition.ts";
import type { Facts } from "../graph/facts.ts";
import { countUses, type Graph, isKind, type Node, type Value } from "../graph/graph.ts";
import { Replay } from "../graph/replay.ts";
import * as sz from "../graph/size.ts";
import * as ops from "../ops/index.ts";
import { allNodes } from "./dataflow.ts";
import { operandAxes, Selector } from "./selection.ts";

/** Enough for the products to run at full speed. */
const BLOCK_QUERIES = 128;
/** With fewer scores in one head, keeping them costs little, and spares the backward pass a product and a softmax. */
const MIN_SCORES = 2 ** 21;

/** Nodes that are computed a block of queries at a time, each with its axis of queries. The last gives the result. */
type Chain = readonly (readonly [node: Node, axis: number])[];

/** The graph itself, unless it has long attention. `facts` are those of its sizes. */
export function withAttentionInBlocks(graph: Graph, facts: Facts): Graph {
  const uses = countUses(graph);
  const chains = new Map<Node, Chain>();
  for (const node of allNodes(graph)) {
    const chain = isKind(node, "contract") ? attentionEndingAt(node, uses) : undefined;
    const scores = sz.product(node.inputs[0]?.shape.slice(-2) ?? []);
    if (chain && facts.decide(atLeast(scores, MIN_SCORES))) chains.set(node, chain);
  }
  if (chains.size === 0) return graph;
  const g = new Builder(facts);
  const inputs = graph.inputs.map((input) => g.input(input));
  return g.finish(new Blocking(g, chains).graph(graph, inputs));
}

/** Goes back from the weights of [batch…, query, key] · values, through all that nothing else uses, as far as products. */
function attentionEndingAt(weighted: Node<"contract">, uses: ReadonlyMap<Value, number>): Chain | undefined {
  const { left, right, rank } = weighted.op;
  const queries = left.at(-2);
  if (queries === undefined || queries >= rank || right.includes(queries)) return undefined;
  const chain: [Node, number][] = [[weighted, queries]];
  /** How often the chain uses each value along one axis. */
  const met = new Map<Value, { readonly axis: number | undefined; count: number }>();
  for (const [node, along] of chain) {
    if (node !== weighted && isKind(node, "contract")) continue;
    for (const [i, axis] of (operandAxes(node, along) ?? []).entries()) {
      const input = node.inputs[i];
      const use = met.get(input) ?? { axis, count: 0 };
      met.set(input, use);
      if (axis === undefined || axis !== use.axis || ++use.count !== uses.get(input)) continue;
      if (input.node && operandAxes(input.node, axis)) chain.push([input.node, axis]);
    }
  }
  const inner = chain.slice(1).map(([node]) => node);
  const hasSoftmax = inner.some((node) => isKind(node, "reduce") && node.op.fn === "max");
  return hasSoftmax && inner.some((node) => isKind(node, "contract")) ? chain.reverse() : undefined;
}

class Blocking extends Replay {
  private readonly chains: ReadonlyMap<Node, Chain>;

  constructor(g: Builder, chains: ReadonlyMap<Node, Chain>) {
    super(g);
    this.chains = chains;
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    const { g } = this;
    const chain = this.chains.get(node);
    if (!chain) return super.copy(node, inputs);
    const [, axis] = chain[chain.length - 1];
    const count = this.size(node.outputs[0].shape[axis]);
    const { collected } = g.loop({ limit: sz.ceilDiv(count, BLOCK_QUERIES), state: [] }, (trip) => {
      // The last block repeats the last query. The repeats are cut off, so their gradient is 0.
      const positions = ops.add(g, ops.mul(g, trip, BLOCK_QUERIES), g.iota("int32", BLOCK_QUERIES));
      const queries = ops.clampedIndex(g, positions, count);
      const selector = new Selector(g, this, BLOCK_QUERIES, (whole, along) =>
        ops.indexSelect(g, whole, along, queries),
      );
      return { state: [], emitted: chain.map((link) => selector.add(...link)).slice(-1) };
    });
    return [ops.narrow(g, ops.flatten(g, ops.moveAxis(g, collected[0], 0, axis), axis, axis + 1), axis, 0, count)];
  }
}
