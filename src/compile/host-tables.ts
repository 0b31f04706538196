/**
 * Ranges, windows and the coordinates of a resize are worked out in float64, from sizes and a few numbers alone, and then
 * rounded. For a GPU with no float64 the host makes these tables, and passes them as further inputs. It also works
 * out any length of theirs that is computed from the same, such as ⌊0.7·n⌋, and passes that as a further symbol.
 */

import { isSealed } from "../graph/constant.ts";
import { Facts } from "../graph/facts.ts";
import { type Graph, isKind, type Node, resizedSymbols, symbolsOf, type Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { HostTables } from "../image/image.ts";
import { Rewriter, Rewriting } from "../optimize/rewrite.ts";
import { ROLES } from "../schedule/indexing.ts";
import { allNodes } from "../transforms/dataflow.ts";

export interface Tabulated {
  readonly graph: Graph;
  readonly tables: HostTables;
}

const isWide = ({ dtype }: Value): boolean => dtype === "float64";

/** As many as a resize has scales. */
const MAX_PARAMETER_ELEMENTS = 8;

/** Whether the host may read an input, to work out a table. */
function isParameter({ dtype, shape }: Value): boolean {
  const count = sz.product(shape);
  return dtype === "float64"
    ? shape.length === 0
    : dtype === "float32" && shape.length === 1 && typeof count === "number" && count <= MAX_PARAMETER_ELEMENTS;
}

/** The new graph numbers its own symbols afresh, so one that the host binds needs another name. */
const lengthName = (symbol: string): string => `table${symbol}`;

export function tabulate(graph: Graph): Tabulated | undefined {
  const known = nodesBeforeRun(graph, graph.inputs.filter(isParameter));
  const rounding = known.filter(({ inputs, outputs }) => inputs.some(isWide) && !outputs.some(isWide));
  if (rounding.length === 0) return undefined;

  const g = new Rewriter(new Facts(), []);
  const inputs = graph.inputs.map((input) => g.input(input));
  const nodes = neededFor(rounding, known);
  const scalars = graph.inputs.filter((input) => nodes.some((node) => node.inputs.includes(input)));
  const extents = nodes.filter((node) => isKind(node, "extent"));
  const lengths = new Map(extents.map(({ binds: [name] }) => [name, sz.symbol(lengthName(name))]));
  const inputFor = ({ dtype, shape }: Value): Value =>
    g.input({ dtype, shape: shape.map((size): Size => sz.substitute(size, ({ key }) => lengths.get(key))) });
  const supplied = new Map(rounding.map((node) => [node, inputFor(node.outputs[0])]));
  for (const node of extents) supplied.set(node, g.iota("int32", sz.symbol(lengthName(node.binds[0]))));
  const outputs = [...rounding, ...extents].map((node) => node.outputs[0]);
  return {
    graph: g.finish(new Supplying(g, supplied).graph(graph, inputs)),
    tables: {
      inputs: scalars.map((scalar) => graph.inputs.indexOf(scalar)),
      graph: { inputs: scalars, nodes, outputs, captures: [] },
      lengths: extents.map(({ binds: [name] }) => lengthName(name)),
    },
  };
}

/** The nodes, in regions too, that need only constants, a call's sizes and `scalars`, and that cannot fail. */
function nodesBeforeRun(graph: Graph, scalars: readonly Value[]): Node[] {
  const nodes = allNodes(graph);
  const late = new Set(nodes.flatMap((node) => [...node.binds, ...(isKind(node, "loop") ? resizedSymbols(node) : [])]));
  const known = new Set(scalars);
  return nodes.filter((node) => {
    if (isKind(node, "constant") && isSealed(node.op.data)) return false;
    const role = ROLES[node.op.kind];
    if (role === "assembly" || role === "contract" || isKind(node, "gather")) return false;
    if (!node.inputs.every((input) => known.has(input))) return false;
    if (isKind(node, "extent")) late.delete(node.binds[0]);
    if (symbolsOf(node).some((name) => late.has(name))) return false;
    known.add(node.outputs[0]);
    return true;
  });
}

function neededFor(roots: readonly Node[], nodes: readonly Node[]): Node[] {
  const binders = new Map(nodes.flatMap((node) => node.binds.map((name) => [name, node])));
  const needed = new Set(roots);
  for (const node of needed) {
    const sources = [...node.inputs.map((input) => input.node), ...symbolsOf(node).map((name) => binders.get(name))];
    for (const source of sources) if (source) needed.add(source);
  }
  return nodes.filter((node) => needed.has(node));
}

class Supplying extends Rewriting {
  private readonly supplied: ReadonlyMap<Node, Value>;

  constructor(g: Rewriter, supplied: ReadonlyMap<Node, Value>) {
    super(g);
    this.supplied = supplied;
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    const table = this.supplied.get(node);
    return table ? [table] : super.copy(node, inputs);
  }
}
