/** The graph optimiser: the rewrite rules, and the simplification of control flow around them. */

import { countUses, type Graph, isKind, type Node, uniformValue, type Value } from "../graph/graph.ts";
import { ARITHMETIC_RULES } from "./arithmetic.ts";
import { FOLDING_RULES } from "./folding.ts";
import { LAYOUT_RULES } from "./layouts.ts";
import { narrow } from "./narrowing.ts";
import { PRODUCT_RULES } from "./products.ts";
import { REDUCTION_RULES } from "./reductions.ts";
import { type Rewriter, Rewriting, type Rule, rebuild } from "./rewrite.ts";
import { WEIGHT_RULES } from "./weights.ts";

export const RULES: readonly Rule[] = [
  ...FOLDING_RULES,
  ...LAYOUT_RULES,
  ...ARITHMETIC_RULES,
  ...WEIGHT_RULES,
  ...PRODUCT_RULES,
  ...REDUCTION_RULES,
];

/** `extra` are rules that suit only the device. */
export function optimize(original: Graph, extra: readonly Rule[] = []): Graph {
  const graph = narrow(original);
  return rebuild(graph, (g) => new Optimizer(g, countUses(graph)), [...RULES, ...extra]);
}

class Optimizer extends Rewriting {
  private readonly rewriter: Rewriter;
  private readonly uses: ReadonlyMap<Value, number>;

  constructor(rewriter: Rewriter, uses: ReadonlyMap<Value, number>) {
    super(rewriter);
    this.rewriter = rewriter;
    this.uses = uses;
  }

  override set(original: Value, copy: Value): void {
    super.set(original, copy);
    this.rewriter.noteUses(this.value(original), this.uses.get(original) ?? 0);
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (isKind(node, "branch") && uniformValue(inputs[0]) !== undefined) {
      return this.graph(uniformValue(inputs[0]) ? node.op.whenTrue : node.op.whenFalse, []);
    }
    return isKind(node, "routine") && node.op.routine.name === "derived" ? [inputs[0]] : super.copy(node, inputs);
  }
}
