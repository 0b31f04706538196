/** What forward and reverse differentiation share: a copy of a graph that knows which of its values are active. */

import type { Builder } from "../graph/builder.ts";
import { formatType, type Node, type Value } from "../graph/graph.ts";
import { mapSizes, type Op, type PlainKind } from "../graph/primitives.ts";
import { Replay } from "../graph/replay.ts";
import { type Perturbation, type Site, zerosLike } from "./derivatives.ts";

export class Differentiation extends Replay {
  protected readonly active: ReadonlySet<Value>;

  constructor(g: Builder, active: ReadonlySet<Value>) {
    super(g);
    this.active = active;
  }

  /** The items whose counterpart among `values` is active. */
  protected whereActive<Item>(values: readonly Value[], items: readonly Item[]): Item[] {
    return items.filter((_, i) => this.active.has(values[i]));
  }

  /** A perturbation of a value that has been copied, in the copy's shape, with zeros written out. */
  dense(original: Value, perturbation: Perturbation): Value {
    const copy = this.value(original);
    if (perturbation === undefined) return zerosLike(this.g, copy);
    const message = (): string => `${formatType(perturbation)} cannot be a derivative of ${formatType(copy)}`;
    return this.g.conform(perturbation, copy.shape, message);
  }

  /** A node without regions, once it has been copied. */
  protected site({ op, inputs, outputs }: Node): Site<PlainKind> {
    return {
      g: this.g,
      op: mapSizes(op, (size) => this.size(size)) as Op<PlainKind>,
      inputs: inputs.map((input) => this.value(input)),
      output: this.value(outputs[0]),
    };
  }
}
