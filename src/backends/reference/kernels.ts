/** What counts as a kernel when a graph is interpreted: each node that computes something. */

import type { Graph, Node } from "../../graph/graph.ts";
import { regionsOf } from "../../graph/primitives.ts";

/** The nodes in order, with each loop and branch replaced by the nodes of its regions. */
export const leavesOf = (graph: Graph): Node[] =>
  graph.nodes.flatMap((node) => (regionsOf(node.op).length > 0 ? regionsOf(node.op).flatMap(leavesOf) : node));

export const isKernel = ({ op }: Node): boolean => !["constant", "check", "routine"].includes(op.kind);
