/** Counts what the random graphs of a run have held, so that a run can show that it left nothing out. */

import { DTYPES } from "../../../src/graph/dtype.ts";
import type { Graph, Node } from "../../../src/graph/graph.ts";
import { BINARY_DOMAINS, UNARY_DOMAINS } from "../../../src/graph/primitives.ts";
import { ROLES } from "../../../src/schedule/indexing.ts";
import { allNodes } from "../../../src/transforms/dataflow.ts";

const COMBINERS = ["add", "mul", "max", "min"];

const FUNCTIONS: Record<string, readonly string[]> = {
  unary: Object.keys(UNARY_DOMAINS),
  binary: Object.keys(BINARY_DOMAINS),
  compare: ["equal", "notEqual", "less", "lessEqual"],
  reduce: COMBINERS,
  cumulate: COMBINERS,
  scatter: [...COMBINERS, "replace"],
};

const nameOf = ({ op }: Node): string => ("fn" in op ? `${op.kind} ${op.fn}` : op.kind);

export class Coverage {
  graphs = 0;
  nodes = 0;
  /** For each primitive, with each of its functions, and for each dtype: the graphs that had it. */
  readonly hits = new Map<string, number>(
    [...Object.keys(ROLES).flatMap((kind) => FUNCTIONS[kind]?.map((fn) => `${kind} ${fn}`) ?? kind), ...DTYPES].map(
      (name) => [name, 0],
    ),
  );

  add(graph: Graph): void {
    const nodes = allNodes(graph);
    this.graphs++;
    this.nodes += nodes.length;
    const names = nodes.flatMap((node) => [nameOf(node), ...node.outputs.map(({ dtype }) => dtype)]);
    for (const name of new Set(names)) this.hits.set(name, (this.hits.get(name) ?? 0) + 1);
  }

  toString(): string {
    const ranked = [...this.hits].sort(([, a], [, b]) => a - b);
    const missed = ranked.filter(([, count]) => count === 0).map(([name]) => name);
    const [rarest, count] = ranked[0];
    const reach =
      missed.length > 0
        ? `Never met: ${missed.join(", ")}`
        : `All ${ranked.length} primitives, functions and dtypes were met, the rarest (${rarest}) in ${count} graphs`;
    return `${(this.nodes / this.graphs).toFixed(1)} nodes on average. ${reach}.`;
  }
}
