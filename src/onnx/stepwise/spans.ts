/**
 * Cuts a graph into spans of nodes. A span that compiles is one step of a run. One that does not is cut further, and each
 * part is then specialised on what the parts before it have found, down to single nodes.
 */

import type { Constant } from "../../graph/constant.ts";
import { allGraphs, nestedGraphs, type SourceGraph, type SourceNode, type SourceValue } from "../../graph/source.ts";
import { findOperator } from "../operators/index.ts";
import { mayDraw } from "../operators/random.ts";
import { liveNodes, namesRead } from "../topological-order.ts";
import { findHostOperator } from "./operators.ts";

/** The sizes of their results come from data. */
const COUNTING: ReadonlySet<string> = new Set(["Compress", "NonMaxSuppression", "NonZero", "Unique"]);

const isControl = (node: SourceNode): boolean => nestedGraphs(node).length > 0 && node.domain === "";

/** `Identity` is the host's only if it turns out to take something else than a tensor. */
const suitsHost = (node: SourceNode): boolean => findHostOperator(node) !== undefined && node.operator !== "Identity";

const canCompile = (node: SourceNode): boolean =>
  findOperator(node) !== undefined && nestedGraphs(node).every(({ nodes }) => nodes.every(canCompile));

/**
 * The values that are the same in every run: constants, and what follows from them alone. Each span that needs one has its own
 * copy of those nodes, so that the compiler still sees a quantised weight or a list of axes for what it is.
 */
export class Fixed {
  readonly constants: Map<string, Constant> = new Map();
  private readonly nodes: Set<SourceNode> = new Set();
  private readonly names: Set<string> = new Set([""]);

  /** `model` must have been inlined. */
  constructor(model: SourceGraph) {
    for (const { constants, nodes } of allGraphs(model)) {
      for (const [name, data] of constants) {
        this.constants.set(name, data);
        this.names.add(name);
      }
      for (const node of nodes) {
        const isPlain =
          canCompile(node) && !isControl(node) && !suitsHost(node) && !mayDraw(node) && !COUNTING.has(node.operator);
        if (!isPlain || !namesRead(node).every((name) => this.has(name))) continue;
        this.nodes.add(node);
        for (const name of node.outputs) this.names.add(name);
      }
    }
  }

  has(name: string): boolean {
    return this.names.has(name);
  }

  /** All that a graph does in a run. */
  spanOf({ nodes, outputs }: SourceGraph): Span {
    return new Span(
      this,
      nodes.filter((node) => !this.nodes.has(node)),
      new Set(outputs.map(({ name }) => name)),
    );
  }

  /** A graph of these nodes, and of the fixed ones that they need. */
  graphOf(inputs: readonly string[], nodes: readonly SourceNode[], outputs: readonly string[]): SourceGraph {
    // An output that is declared as float32 is given as it is held, so that no 16-bit float is rounded between steps.
    const value = (name: string): SourceValue => ({ name, dtype: "float32", shape: undefined });
    const graph = {
      inputs: inputs.map(value),
      outputs: outputs.map(value),
      constants: this.constants,
      nodes: [...this.nodes, ...nodes],
      functions: [],
    };
    const live = liveNodes(graph);
    const read = new Set([...live.flatMap(namesRead), ...outputs]);
    return { ...graph, nodes: live, constants: new Map([...this.constants].filter(([name]) => read.has(name))) };
  }
}

export class Span {
  readonly nodes: readonly SourceNode[];
  /** What it reads of earlier spans. */
  readonly inputs: readonly string[];
  /** What it defines that is needed later. */
  readonly outputs: readonly string[];
  /** Those of its inputs that are not. */
  readonly spent: readonly string[];
  /** Whether compiling it is worth a try. */
  readonly compiles: boolean;
  private readonly fixed: Fixed;
  private readonly needed: ReadonlySet<string>;
  private pieces: readonly Span[] | undefined;

  /** `needed` are the names that are read after it. */
  constructor(fixed: Fixed, nodes: readonly SourceNode[], needed: ReadonlySet<string>) {
    const defined = new Set(nodes.flatMap(({ outputs }) => outputs));
    this.fixed = fixed;
    this.nodes = nodes;
    this.inputs = [...new Set(nodes.flatMap(namesRead))].filter((name) => !defined.has(name) && !fixed.has(name));
    this.outputs = [...defined].filter((name) => name !== "" && needed.has(name));
    this.spent = this.inputs.filter((name) => !needed.has(name));
    this.needed = new Set([...this.inputs, ...this.outputs].filter((name) => needed.has(name)));
    this.compiles = nodes.length > 0 && nodes.every(canCompile) && !(nodes.length === 1 && suitsHost(nodes[0]));
  }

  /** Whether it has another way to run than as a whole. */
  get isDivisible(): boolean {
    return this.nodes.length !== 1 || isControl(this.nodes[0]) || findHostOperator(this.nodes[0]) !== undefined;
  }

  get graph(): SourceGraph {
    return this.fixed.graphOf(this.inputs, this.nodes, this.outputs);
  }

  /** The cuts are where something is likely to be found out. If there is no such place, the span is halved. */
  get parts(): readonly Span[] {
    if (this.pieces) return this.pieces;
    const { nodes } = this;
    const standsAlone = (node: SourceNode): boolean => isControl(node) || suitsHost(node);
    const likely = [...nodes.keys()].filter(
      (i) => i > 0 && (standsAlone(nodes[i]) || standsAlone(nodes[i - 1]) || COUNTING.has(nodes[i - 1].operator)),
    );
    const starts = nodes.length === 0 ? [] : [0, ...(likely.length > 0 ? likely : [nodes.length >> 1])];
    const needed = new Set(this.needed);
    const parts: Span[] = [];
    for (let i = starts.length - 1; i >= 0; i--) {
      const part = new Span(this.fixed, nodes.slice(starts[i], starts[i + 1]), needed);
      for (const name of part.inputs) needed.add(name);
      parts.push(part);
    }
    this.pieces = parts.reverse();
    return parts;
  }
}
