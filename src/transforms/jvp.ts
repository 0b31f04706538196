/** Forward differentiation: each active value is joined by its tangent, through loops and branches too. */

import type { Builder } from "../graph/builder.ts";
import { type Graph, isKind, loopParts, type Node, type Value } from "../graph/graph.ts";
import { regionsOf } from "../graph/primitives.ts";
import { activeValues } from "./activity.ts";
import { type Perturbation, tangentAt } from "./derivatives.ts";
import { Differentiation } from "./differentiation.ts";

/** Writes `graph` into `g`, and gives its outputs and their tangents. */
export function pushForward(
  g: Builder,
  graph: Graph,
  args: readonly Value[],
  tangents: readonly Perturbation[],
): { outputs: Value[]; tangents: Value[] } {
  const perturbed = graph.inputs.filter((_, i) => tangents[i]);
  const forward = new Forward(g, activeValues(graph, perturbed, graph.outputs));
  forward.assign(graph.inputs, tangents);
  return { outputs: forward.graph(graph, args), tangents: forward.tangentsOf(graph.outputs) };
}

class Forward extends Differentiation {
  private readonly tangents: Map<Value, Perturbation> = new Map();

  assign(originals: readonly Value[], tangents: readonly Perturbation[]): void {
    for (const [i, original] of originals.entries()) this.tangents.set(original, tangents[i]);
  }

  tangentsOf(originals: readonly Value[]): Value[] {
    return originals.map((original) => this.dense(original, this.tangents.get(original)));
  }

  override node(node: Node): void {
    super.node(node);
    if (regionsOf(node.op).length > 0 || !node.outputs.some((output) => this.active.has(output))) return;
    const tangents = node.inputs.map((input) => this.tangents.get(input) && this.tangentsOf([input])[0]);
    this.assign(node.outputs, [tangentAt(this.site(node), tangents)]);
  }

  protected override copy(node: Node, inputs: readonly Value[]): readonly Value[] {
    if (isKind(node, "loop")) return this.loop(node);
    if (!isKind(node, "branch")) return super.copy(node, inputs);
    const [whenTrue, whenFalse] = regionsOf(node.op).map((region) => () => [
      ...this.graph(region, []),
      ...this.tangentsOf(this.whereActive(node.outputs, region.outputs)),
    ]);
    return this.separate(node.outputs, this.g.branch(inputs[0], whenTrue, whenFalse));
  }

  /** Each of the loop's lists is followed by the tangents of its active members. */
  private loop(node: Node<"loop">): readonly Value[] {
    const { initial, scanned, state, slices, next, emitted, final, collected } = loopParts(node);
    const spec = this.loopSpec(node);
    const joint = {
      ...spec,
      state: [...spec.state, ...this.tangentsOf(this.whereActive(state, initial))],
      scanned: [...spec.scanned, ...this.tangentsOf(this.whereActive(slices, scanned))],
      resizing: [...spec.resizing, ...this.whereActive(state, spec.resizing)],
      orders: [...spec.orders, ...this.whereActive(collected, spec.orders)],
    };
    const result = this.g.loop(joint, (trip, current, rows) => {
      const primal = this.trip(node, trip, this.separate(state, current), this.separate(slices, rows));
      return {
        proceed: primal.proceed,
        state: [...primal.state, ...this.tangentsOf(this.whereActive(state, next))],
        emitted: [...primal.emitted, ...this.tangentsOf(this.whereActive(collected, emitted))],
      };
    });
    this.assign(this.whereActive(state, final), result.final.slice(final.length));
    return [
      result.node.outputs[0],
      ...result.final.slice(0, final.length),
      ...this.separate(collected, result.collected),
    ];
  }

  /** Takes the tangents of the active `originals` off the end of `joint`, and gives the copies before them. */
  private separate(originals: readonly Value[], joint: readonly Value[]): Value[] {
    this.assign(this.whereActive(originals, originals), joint.slice(originals.length));
    return joint.slice(0, originals.length);
  }
}
