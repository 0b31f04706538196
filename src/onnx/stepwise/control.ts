/** `If`, `Loop`, `Scan` and `SequenceMap`, with the host taking each decision. Their values may then change form freely. */

import { scalarData, type TensorData, zeros } from "../../graph/data.ts";
import type { SourceGraph, SourceValue } from "../../graph/source.ts";
import type { HostNode } from "./host-operator.ts";
import { bytesIn, HostList, type HostValue, joined, narrowed, picked, reshaped, stacked } from "./values.ts";

/** Whoever drives the run decides what it yields. */
type Running<Pause> = Generator<Pause, readonly HostValue[], unknown>;

export type RunGraph<Pause> = (graph: SourceGraph, args: readonly HostValue[]) => Running<Pause>;

type ControlOperator = <Pause>(n: HostNode, run: RunGraph<Pause>) => Running<Pause>;

/** What the trips of a loop give beside its state. */
class Emissions {
  private readonly n: HostNode;
  private readonly types: readonly SourceValue[];
  private readonly columns: TensorData[][];
  private bytes = 0;

  constructor(n: HostNode, types: readonly SourceValue[]) {
    this.n = n;
    this.types = types;
    this.columns = types.map(() => []);
  }

  /** The state counts toward the memory that the loop holds. */
  add(emitted: readonly HostValue[], state: readonly HostValue[]): void {
    for (const [i, value] of emitted.entries()) {
      this.columns[i].push(this.n.asTensor(value, "a scan output"));
      this.bytes += bytesIn(value);
    }
    this.n.run.afford(state.reduce((sum, value) => sum + bytesIn(value), this.bytes));
  }

  /** With no trips, all that is known of a result is what the body declares. */
  stacked(axes: readonly number[] = [], backward: readonly number[] = []): TensorData[] {
    return this.columns.map((column, i) => {
      const { dtype = "float32", foreign, shape = [] } = this.types[i];
      const itemShape = column.at(0)?.shape ?? shape.map((size) => (typeof size === "number" ? size : 0));
      const [axis] = this.n.axes([axes[i] ?? 0], itemShape.length + 1);
      if (column.length === 0) return zeros(foreign ? "int64" : dtype, itemShape.toSpliced(axis, 0, 0));
      return stacked(backward[i] ? column.toReversed() : column, axis);
    });
  }
}

function bodyOf(n: HostNode, inputs: number, outputs: number): SourceGraph {
  const body = n.graph("body");
  if (body.inputs.length >= inputs && body.outputs.length >= outputs) return body;
  return n.fail(`its body must have ${inputs} inputs and at least ${outputs} outputs`);
}

function* loop<Pause>(n: HostNode, run: RunGraph<Pause>): Running<Pause> {
  let state = n.operands.slice(2);
  const body = bodyOf(n, 2 + state.length, 1 + state.length);
  const emissions = new Emissions(n, body.outputs.slice(1 + state.length));
  const declared = (x: TensorData, position: number): TensorData =>
    reshaped(x, body.inputs[position].shape?.map(() => 1) ?? []);
  const [limit = Infinity, condition = 1] = [n.number(0), n.number(1)];
  for (let [trip, proceeds] = [0, condition !== 0]; proceeds && trip < limit; trip++) {
    const [verdict, ...rest] = yield* run(body, [
      ...[scalarData("int64", trip), scalarData("bool", 1)].map(declared),
      ...state,
    ]);
    [proceeds, state] = [n.numberIn(verdict, "the condition") !== 0, rest.splice(0, state.length)];
    emissions.add(rest, state);
  }
  return [...state, ...emissions.stacked()];
}

function* scan<Pause>(n: HostNode, inputs: readonly TensorData[], run: RunGraph<Pause>): Running<Pause> {
  const count = inputs.length - n.positive("num_scan_inputs");
  if (count < 0) n.fail(`num_scan_inputs is ${inputs.length - count}, and it has only ${inputs.length} inputs`);
  const [body, scanned] = [bodyOf(n, inputs.length, count), inputs.slice(count)];
  const axes = scanned.map(({ shape }, i) => n.axes([n.ints("scan_input_axes")?.[i] ?? 0], shape.length)[0]);
  const backward = n.ints(n.version < 9 ? "directions" : "scan_input_directions") ?? [];
  const [length, ...others] = scanned.map(({ shape }, i) => shape[axes[i]]);
  if (others.some((other) => other !== length)) n.fail("the scanned inputs must be equally long", "shape");
  const emissions = new Emissions(n, body.outputs.slice(count));
  let state: readonly HostValue[] = inputs.slice(0, count);
  for (let trip = 0; trip < length; trip++) {
    const slices = scanned.map((x, i) => picked(x, axes[i], backward[i] ? length - 1 - trip : trip));
    const results = yield* run(body, [...state, ...slices]);
    state = results.slice(0, count);
    emissions.add(results.slice(count), state);
  }
  return [...state, ...emissions.stacked(n.ints("scan_output_axes"), n.ints("scan_output_directions"))];
}

/** In opset 8, every input and output has a batch axis in front, and a short sequence's outputs end in zeros. */
function* batchedScan<Pause>(n: HostNode, run: RunGraph<Pause>): Running<Pause> {
  const inputs = n.operands.slice(1).map((_, i) => n.input(1 + i));
  const count = inputs.length - n.positive("num_scan_inputs");
  const [batch, longest] = n.input(inputs.length).shape;
  const fits = ({ shape }: TensorData, i: number): boolean => shape[0] === batch && (i < count || shape[1] === longest);
  if (longest === undefined || batch === 0 || !inputs.every(fits))
    n.fail("its inputs must have one batch, and the scanned ones one length", "shape");
  const emissions = new Emissions(n, n.graph("body").outputs);
  for (let row = 0; row < batch; row++) {
    const length = n.operands[0] ? n.numberIn(picked(n.input(0), 0, row), "a length") : longest;
    if (!(length > 0 && length <= longest))
      n.fail(`a sequence has the length ${length}, of at most ${longest}`, "shape");
    const own = inputs.map((x, i) => (i < count ? picked(x, 0, row) : narrowed(picked(x, 0, row), 0, 0, length)));
    const results = (yield* scan(n, own, run)).map((result) => n.asTensor(result, "a result"));
    const padded = (x: TensorData): TensorData => joined([x, zeros(x.dtype, x.shape.with(0, longest - length))], 0);
    emissions.add(
      results.map((x, i) => (i < count ? x : padded(x))),
      [],
    );
  }
  return emissions.stacked();
}

function* sequenceMap<Pause>(n: HostNode, run: RunGraph<Pause>): Running<Pause> {
  const [body, { length }] = [bodyOf(n, n.operands.length, 0), n.sequence(0)];
  if (n.operands.some((operand) => operand instanceof HostList && operand.length !== length)) {
    n.fail("its sequences differ in length", "shape");
  }
  let lists = body.outputs.map(() => new HostList([]));
  for (let i = 0; i < length; i++) {
    const results = yield* run(
      body,
      n.operands.map((operand) => (operand instanceof HostList ? operand.at(i) : operand)),
    );
    lists = lists.map((list, position) => list.appended(results[position]));
    n.run.afford(lists.reduce((sum, { bytes }) => sum + bytes, 0));
  }
  return lists;
}

export const HOST_CONTROL: Readonly<Record<string, ControlOperator>> = {
  If: (n, run) => run(n.graph(n.numberIn(n.operands[0], "the condition") ? "then_branch" : "else_branch"), []),
  Loop: loop,
  Scan: (n, run) =>
    n.version < 9
      ? batchedScan(n, run)
      : scan(
          n,
          n.operands.map((_, i) => n.input(i)),
          run,
        ),
  SequenceMap: sequenceMap,
};
