/** `If`, `Loop` and `Scan`. */

import { TensorkilnError } from "../../error.ts";
import { equal } from "../../graph/condition.ts";
import type { Value } from "../../graph/graph.ts";
import { MAX_SYMBOL } from "../../graph/limits.ts";
import { LoopOutput } from "../../graph/primitives.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import type { OnnxNode, OperatorTable } from "../node.ts";
import { branch, loop, type OnnxLoopBody } from "../regions.ts";
import { asValue, type OnnxValue } from "../value.ts";

function conditional(n: OnnxNode): OnnxValue[] {
  const { g } = n;
  const condition = n.scalar(0);
  const inline = (taken: boolean): OnnxValue[] => n.run(n.graph(taken ? "then_branch" : "else_branch"), []);
  const decided = n.folder.truth(condition);
  if (decided !== undefined) return inline(decided);

  let open: boolean | undefined;
  const side = (taken: boolean) => (): OnnxValue[] => {
    open = taken;
    const results = inline(taken);
    open = undefined;
    return results;
  };
  try {
    return branch(g, condition, side(true), side(false));
  } catch (error) {
    if (open === undefined || !(error instanceof TensorkilnError) || !["shape", "index"].includes(error.code))
      throw error;
    // A branch that makes no sense for these sizes is an error only in a run that takes it.
    g.require(equal(g.extent(g.cast(condition, "int32")), Number(!open)), () => error.message);
    return inline(!open);
  }
}

/** Runs the body, and parts its results into `leading` ones, the state, and tensors to collect. */
function runBody(
  n: OnnxNode,
  args: readonly OnnxValue[],
  leading: number,
  states: number,
): [OnnxValue[], OnnxValue[], Value[]] {
  const body = n.graph("body");
  if (body.inputs.length < args.length || body.outputs.length < leading + states) {
    n.fail(`its body must have ${args.length} inputs and at least ${leading + states} outputs`);
  }
  const results = n.run(body, args);
  const emitted = results.slice(leading + states).map((result) => asValue(result, "a scan output"));
  return [results.slice(0, leading), results.slice(leading, leading + states), emitted];
}

/** Exporters write a `while` loop with the greatest int64 as its limit. */
function tripLimit(n: OnnxNode): Size | undefined {
  if (n.optional(0) === undefined) return undefined;
  const limit = n.folder.known(n.scalar(0))[0] ?? n.g.extent(ops.minimum(n.g, n.scalar(0), MAX_SYMBOL));
  return typeof limit === "number" && limit >= MAX_SYMBOL ? undefined : limit;
}

function countedLoop(n: OnnxNode): OnnxValue[] {
  const { g } = n;
  // A condition that is plainly true lets the builder know the trip count.
  const predicate = (operand: OnnxValue): Value => {
    const value = g.reshape(asValue(operand, "the condition"), []);
    const data = n.folder.constant(value);
    return data === undefined ? value : g.constant(data);
  };
  const spec = {
    limit: tripLimit(n),
    condition: n.operands[1] && predicate(n.operands[1]),
    state: n.operands.slice(2),
  };
  const body: OnnxLoopBody = (trip, current) => {
    const [tripType, conditionType] = n.graph("body").inputs;
    const declared = (x: Value, shape: readonly unknown[] | undefined): Value =>
      g.reshape(x, ops.ones(shape?.length ?? 0));
    const args = [
      declared(g.cast(trip, "int64"), tripType?.shape),
      declared(g.full("bool", [], 1), conditionType?.shape),
    ];
    const [[proceed], state, emitted] = runBody(n, [...args, ...current], 1, current.length);
    return { proceed: predicate(proceed), state, emitted };
  };
  return loop(n, spec, body);
}

function scan(n: OnnxNode, inputs: readonly Value[]): OnnxValue[] {
  const { g } = n;
  const states = inputs.length - n.positive("num_scan_inputs");
  if (states < 0) n.fail(`num_scan_inputs is ${inputs.length - states}, and it has only ${inputs.length} inputs`);
  const [inputAxes, outputAxes, outputDirections] = ["input_axes", "output_axes", "output_directions"].map((name) =>
    n.ints(`scan_${name}`),
  );
  const directions = n.ints(n.version < 9 ? "directions" : "scan_input_directions");
  const scanned = inputs.slice(states).map((x, i) => {
    const rows = ops.moveAxis(g, x, inputAxes?.[i] ?? 0, 0);
    return directions?.[i] ? ops.flip(g, rows, 0) : rows;
  });
  const limit = scanned[0].shape[0];
  for (const { shape } of scanned)
    g.require(
      equal(shape[0], limit),
      () => `the scanned inputs must be equally long, not ${sz.keyOf(limit)} and ${sz.keyOf(shape[0])}`,
    );
  const orders = outputDirections?.map((backward) => (backward ? LoopOutput.Reverse : LoopOutput.Concatenate));
  const results = loop(n, { limit, state: inputs.slice(0, states), scanned, orders }, (_, current, slices) => {
    const [, state, emitted] = runBody(n, [...current, ...slices], 0, states);
    return { state, emitted };
  });
  return results.map((result, i) =>
    i < states ? result : ops.moveAxis(g, asValue(result, "a scan output"), 0, outputAxes?.[i - states] ?? 0),
  );
}

/** In opset 8, every input and output has a batch axis in front. */
function batchedScan(n: OnnxNode): OnnxValue[] {
  if (n.optional(0)) n.cannotForesee("its sequences differ in length");
  return loop(n, { state: [], scanned: n.inputs(1) }, (_trip, _state, slices) => ({
    state: [],
    emitted: scan(n, slices).map((result) => asValue(result, "a result")),
  }));
}

export const CONTROL: OperatorTable = {
  If: conditional,
  Loop: countedLoop,
  Scan: (n) => (n.version < 9 ? batchedScan(n) : scan(n, n.inputs())),
};
