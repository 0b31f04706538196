/**
 * The rewrite engine. A graph is copied into a builder that tries rules on each primitive before it adds it. A rule
 * builds its replacement through the same builder, so one pass reaches a fixed point, and the builder's own sharing and
 * pruning remove common subexpressions and dead code.
 */

import { Builder } from "../graph/builder.ts";
import { Facts } from "../graph/facts.ts";
import { type Graph, isKind, type Node, type Value } from "../graph/graph.ts";
import { mapSizes, type Op, type PlainKind } from "../graph/primitives.ts";
import { Replay } from "../graph/replay.ts";

export interface Rule {
  readonly name: string;
  readonly kinds: readonly PlainKind[];
  /** The value that replaces the primitive's one result, or undefined if the rule does not apply. */
  apply(g: Rewriter, op: Op<PlainKind>, inputs: readonly Value[]): Value | undefined;
}

export function rule<K extends PlainKind>(
  name: string,
  kinds: readonly K[],
  apply: (g: Rewriter, op: Op<K>, inputs: readonly Value[]) => Value | undefined,
): Rule {
  return { name, kinds, apply: apply as Rule["apply"] };
}

export class Rewriter extends Builder {
  private readonly rules: Map<PlainKind, Rule[]> = new Map();
  private readonly useCounts: Map<Value, number> = new Map();

  constructor(facts: Facts, rules: readonly Rule[]) {
    super(facts);
    for (const each of rules) {
      for (const kind of each.kinds) this.rules.set(kind, [...(this.rules.get(kind) ?? []), each]);
    }
  }

  override emit(op: Op<PlainKind>, inputs: readonly Value[]): readonly Value[] {
    const rules = this.rules.get(op.kind) ?? [];
    for (let i = 0; i < rules.length; i++) {
      const replacement = rules[i].apply(this, op, inputs);
      if (replacement) return [replacement];
    }
    return super.emit(op, inputs);
  }

  /** The original graph's guards and `check` nodes have established all that its primitives need. */
  override require(): void {}

  /** Records that `value` stands for one that the original graph uses `count` times. */
  noteUses(value: Value, count: number): void {
    this.useCounts.set(value, (this.useCounts.get(value) ?? 0) + count);
  }

  /** Whether a rule may take `value` apart without its work being done twice. */
  isUsedOnce(value: Value): boolean {
    return (this.useCounts.get(value) ?? 0) <= 1;
  }
}

/** Copies a graph into a `Rewriter`. That takes every requirement as met, so the `check` nodes go in as they are. */
export class Rewriting extends Replay {
  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (!isKind(node, "check")) return super.copy(node, inputs);
    const check = mapSizes(node.op, (size) => this.size(size));
    return this.g.emit(check, []);
  }
}

/** A new graph, as a kind of `Rewriting` makes it with these rules. */
export function rebuild(graph: Graph, copier: (g: Rewriter) => Rewriting, rules: readonly Rule[] = []): Graph {
  const g = new Rewriter(new Facts(), rules);
  const inputs = graph.inputs.map((input) => g.input(input));
  return g.finish(copier(g).graph(graph, inputs));
}
