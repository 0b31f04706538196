/**
 * A language model takes its key-value cache as inputs, and gives it back with a few more positions. Copying it for each
 * token soon costs more than the model. So such an input and its output share one buffer, which has spare room along the
 * axis that grows, and a run writes only the new part. `runtime/cpu/appends.ts` keeps those buffers between runs.
 */

import { type Append, type Graph, producer, type Value } from "../graph/graph.ts";
import { bodyOf } from "../graph/layer.ts";
import * as sz from "../graph/size.ts";
import type { Dense, Plan, Step } from "./plan.ts";

/** Room is a multiple of this many positions, so a cache is moved once in as many tokens. */
const ROOM_STEP = 128;
/** A cache has a batch, positions and features. A lesser tensor that grows, such as a mask, is read by its user. */
const MIN_RANK = 3;

/** The outputs that are an input, of a length that each call gives, followed by more. */
export function findAppends({ inputs, outputs }: Graph): Append[] {
  const given = new Set(inputs.flatMap(({ shape }) => shape.flatMap(sz.namesOf)));
  const found = outputs.flatMap((value, output): Append | [] => {
    const { start, axis } = concatenationOf(value) ?? {};
    if (start === undefined || axis === undefined || !inputs.includes(start)) return [];
    const grows =
      typeof start.shape[axis] !== "number" && sz.namesOf(value.shape[axis]).every((name) => given.has(name));
    return grows && value.shape.length >= MIN_RANK
      ? { input: inputs.indexOf(start), output, axis, length: value.shape[axis] }
      : [];
  });
  // One buffer cannot hold two continuations.
  return found.filter((append) => !found.some((other) => other !== append && other.input === append.input));
}

/** The first part of a value that is a concatenation, in this graph or in the layer that gives it. */
function concatenationOf(value: Value): { readonly start: Value; readonly axis: number } | undefined {
  const concat = producer(value, "concat");
  if (concat) return { start: concat.inputs[0], axis: concat.op.axis };
  const call = producer(value, "call");
  if (!call) return undefined;
  const [handle, ...args] = call.inputs;
  const body = bodyOf(handle);
  const inner = concatenationOf(body.outputs[call.outputs.indexOf(value)]);
  return inner && { ...inner, start: args[body.inputs.indexOf(inner.start)] ?? inner.start };
}

/** Schedules a graph so that each of its appends happens in place. */
export function scheduleAppends(
  graph: Graph,
  appends: readonly Append[],
  schedule: (inputs: readonly (Dense | undefined)[], outputs: readonly (Dense | undefined)[]) => Plan,
): Plan {
  const [inputs, outputs]: Dense[][] = [[], []];
  for (const { input, output, axis, length } of appends) {
    const { dtype, shape: filled } = graph.inputs[input];
    const shape = filled.with(axis, sz.mul(sz.ceilDiv(length, ROOM_STEP), ROOM_STEP));
    inputs[input] = {
      buffer: { dtype, length: sz.product(shape), storage: { kind: "input", position: input } },
      shape,
    };
    outputs[output] = inputs[input];
  }
  const plan = schedule(inputs, outputs);
  return { ...plan, steps: plan.steps.filter((step) => !copiesOntoItself(step)), appends };
}

/** A layer is scheduled before its buffers are known, so it still copies the old part. */
function copiesOntoItself(step: Step): boolean {
  if (step.kind !== "launch" || step.kernel.kind !== "map") return false;
  const { offset, value } = step.kernel.store;
  const [target, source] = step.buffers;
  return source === target && value.kind === "load" && sz.same(value.offset, offset);
}
