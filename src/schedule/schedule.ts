/** From a graph to a plan. */

import { type Graph, isKind, type Node, producer, type Value } from "../graph/graph.ts";
import { regionsOf } from "../graph/primitives.ts";
import * as sz from "../graph/size.ts";
import { callScheduler } from "./calls.ts";
import { partsOf, scheduleConcat, schedulePad } from "./concatenation.ts";
import { type RegionScheduler, readScalar, scheduleBranch, scheduleLoop, scheduleRoutine } from "./control.ts";
import { elideCopies } from "./copy-elision.ts";
import type { Dense, Plan } from "./plan.ts";
import { scheduleProcedure } from "./procedure.ts";
import { scheduleCumulate } from "./scan.ts";
import { scheduleScatter } from "./scatter.ts";
import { Scheduler, type Strategy } from "./scheduler.ts";
import { beforeReshape, type Destination, denseView, type View } from "./view.ts";

/** By position, the larger tensors that some of a graph's inputs or outputs are the first corner of. */
type Homes = readonly (Dense | undefined)[];

export function schedule(
  graph: Graph,
  strategy: Strategy,
  donated: readonly number[],
  inputHomes: Homes = [],
  outputHomes: Homes = [],
): Plan {
  const s = new Scheduler(graph, strategy);
  const stored = s.chooseStored(graph);
  const noteSymbols = ({ nodes }: Graph): void => {
    for (const name of nodes.flatMap((node) => node.binds)) s.runSymbols.add(name);
    for (const node of nodes) regionsOf(node.op).forEach(noteSymbols);
  };
  noteSymbols(graph);

  const scheduleRegion: RegionScheduler = (region, values, place) => {
    /**
     * Lets a value be made where it is needed, if that is in its own region. What is made at load keeps a buffer of its
     * own, since a derived buffer must be complete before anything reads it.
     */
    const offer = (value: Value, destination: Destination, isPart: boolean): void => {
      const local = s.traits.get(value)?.region === region && !s.isFixed(value);
      // A layer's kernels take each argument and result for a buffer of its own, and another part may be an argument.
      if (!local || s.destinations.has(value) || (isPart && producer(value, "call"))) return;
      s.destinations.set(value, destination);
      const reshaped = producer(value, "reshape")?.inputs[0];
      const through = reshaped && beforeReshape(destination, reshaped.shape, value.shape);
      if (through) offer(reshaped, through, isPart);
    };
    const views: View[] = [];
    const destinations = values.map(
      (_, i): Destination =>
        (order) => {
          views[i] ??= place(i, order);
          return views[i];
        },
    );
    for (const [i, value] of values.entries()) offer(value, destinations[i], false);
    for (const node of region.nodes) {
      // A size that depends on data may not be known yet when the first part is made.
      if (!(isKind(node, "pad") || isKind(node, "concat")) || s.dependsOnData(node.outputs[0].shape)) continue;
      for (const [part, destination] of partsOf(s, node)) offer(part, destination, true);
    }
    for (const node of region.nodes) if (isKind(node, "reshape")) layOutForMerging(s, node);
    region.inputs.forEach(store);
    for (const node of region.nodes) scheduleNode(node);
    for (const [i, value] of values.entries()) s.write(value, destinations[i]);
  };

  const scheduleCall = callScheduler(s, scheduleRegion);
  const scheduleNode = (node: Node): void => {
    const [value] = node.outputs;
    if (isKind(node, "loop")) scheduleLoop(s, node, scheduleRegion);
    else if (isKind(node, "branch")) scheduleBranch(s, node, scheduleRegion);
    else if (isKind(node, "call")) scheduleCall(node);
    else if (isKind(node, "routine")) scheduleRoutine(s, node);
    else if (isKind(node, "procedure")) s.views.set(value, scheduleProcedure(s, node));
    else if (isKind(node, "extent")) readScalar(s, node.inputs[0], node.binds[0]);
    else if (isKind(node, "check")) s.emit(node.op);
    else if (isKind(node, "pad")) s.views.set(value, schedulePad(s, node));
    else if (isKind(node, "concat")) s.views.set(value, scheduleConcat(s, node));
    else if (isKind(node, "scatter")) s.views.set(value, scheduleScatter(s, node));
    else if (isKind(node, "cumulate")) s.views.set(value, scheduleCumulate(s, node));
    store(value);
  };

  const store = (value: Value): void => {
    if (stored.has(value)) s.views.set(value, s.write(value, s.placeOf(value)));
  };

  for (const [position, input] of graph.inputs.entries()) {
    const home = inputHomes[position];
    s.views.set(input, home ? denseView(home.buffer, home.shape) : s.dense(input, { kind: "input", position }));
  }
  const outputs = graph.outputs.map(
    (output, i) =>
      outputHomes[i] ?? {
        buffer: s.dense(output, { kind: s.dependsOnData(output.shape) ? "growing" : "output" }).buffer,
        shape: output.shape,
      },
  );
  const steps = s.block(() =>
    scheduleRegion(graph, graph.outputs, (i) => {
      const { buffer, shape } = outputs[i];
      if (buffer.storage.kind === "growing")
        s.emit({ kind: "reserve", buffer, length: sz.product(shape), keep: false });
      return denseView(buffer, shape);
    }),
  );
  const plan = elideCopies({ steps, outputs }, donated);
  return strategy.polish ? { ...plan, steps: strategy.polish(plan.steps) } : plan;
}

/**
 * A product that is transposed and then reshaped, as the heads of attention are, is stored in the transposed order if its
 * rows stay whole. The axes that the reshape merges are then one in memory too, and its user has one long loop for them.
 */
function layOutForMerging(s: Scheduler, { inputs: [reshaped] }: Node<"reshape">): void {
  const transpose = producer(reshaped, "transpose");
  const traits = transpose && s.traits.get(transpose.inputs[0]);
  if (!transpose || !traits?.epilogue || traits.uses > 1) return;
  const [[value], { axes }] = [transpose.inputs, transpose.op];
  const place = s.placeOf(value);
  s.destinations.set(value, (order) => place(order.at(-1) === axes.at(-1) ? axes : order));
}
