/** `RNN`, `GRU` and `LSTM`, as loops. The inputs of all steps are projected in one product before the loop. */

import type { Builder } from "../../graph/builder.ts";
import type { Value } from "../../graph/graph.ts";
import { LoopOutput } from "../../graph/primitives.ts";
import * as sz from "../../graph/size.ts";
import * as ops from "../../ops/index.ts";
import { dequantize } from "../../ops/quantization.ts";
import type { OnnxNode, Operator, OperatorTable } from "../node.ts";
import { type Activation, namedActivation } from "./activations.ts";
import { lengthsWithin } from "./indexing.ts";

/** The weights of one direction. */
interface Weights {
  /** [gates · hidden, hidden]. */
  readonly recurrence: Value;
  /** [gates · hidden], for the input and for the recurrence. */
  readonly biases: readonly [Value, Value];
  readonly peepholes: Value | undefined;
  readonly activations: readonly Activation[];
}

interface Cell {
  readonly gates: number;
  readonly states: number;
  readonly activations: readonly string[];
  /** Whether the recurrence's bias can be added before the loop. */
  foldsBias(n: OnnxNode): boolean;
  /** From a step's projected input and the state, the next state. Its first part is the step's output. */
  step(n: OnnxNode, weights: Weights, projected: Value, state: readonly Value[]): Value[];
}

const project = (g: Builder, x: Value, weight: Value): Value => ops.matmul(g, x, weight, { transposeB: true });

const equalParts = (g: Builder, x: Value, count: number, axis: number): Value[] =>
  ops.split(g, x, new Array(count).fill(sz.floorDiv(x.shape[axis], count)), axis);

/** The attribute `clip` bounds what a gate's activation sees. */
const bounded = (n: OnnxNode, x: Value): Value =>
  n.has("clip") ? ops.clip(n.g, x, -n.float("clip"), n.float("clip")) : x;

const SIMPLE: Cell = {
  gates: 1,
  states: 1,
  activations: ["tanh"],
  foldsBias: () => true,
  step: (n, { recurrence, activations: [f] }, projected, [hidden]) => [
    f(bounded(n, ops.add(n.g, projected, project(n.g, hidden, recurrence)))),
  ],
};

const GATED: Cell = {
  gates: 3,
  states: 1,
  activations: ["sigmoid", "tanh"],
  foldsBias: (n) => !n.flag("linear_before_reset"),
  step(n, { recurrence, biases, activations: [gate, squash] }, projected, [hidden]) {
    const { g } = n;
    const [size, resetsLate] = [hidden.shape[1], n.flag("linear_before_reset")];
    const [gateWeights, candidateWeights] = ops.split(g, recurrence, [sz.mul(size, 2), size], 0);
    const fed = equalParts(g, projected, 3, 1);
    const recalled = resetsLate
      ? equalParts(g, ops.add(g, project(g, hidden, recurrence), biases[1]), 3, 1)
      : equalParts(g, project(g, hidden, gateWeights), 2, 1);
    const [update, reset] = [0, 1].map((i) => gate(bounded(n, ops.add(g, fed[i], recalled[i]))));
    const memory = resetsLate
      ? ops.mul(g, reset, recalled[2])
      : project(g, ops.mul(g, reset, hidden), candidateWeights);
    const candidate = squash(bounded(n, ops.add(g, fed[2], memory)));
    return [ops.add(g, ops.mul(g, ops.sub(g, 1, update), candidate), ops.mul(g, update, hidden))];
  },
};

const LONG_SHORT_TERM: Cell = {
  gates: 4,
  states: 2,
  activations: ["sigmoid", "tanh", "tanh"],
  foldsBias: () => true,
  step(n, { recurrence, peepholes, activations: [gate, squash, output] }, projected, [hidden, cell]) {
    const { g } = n;
    // In the order input, output, forget, candidate.
    const sums = equalParts(g, ops.add(g, projected, project(g, hidden, recurrence)), 4, 1);
    const peeps = peepholes && equalParts(g, peepholes, 3, 0);
    const open = (i: number, seen: Value): Value =>
      gate(bounded(n, peeps ? ops.add(g, sums[i], ops.mul(g, peeps[i], seen)) : sums[i]));
    const admit = open(0, cell);
    const keep = n.flag("input_forget") ? ops.sub(g, 1, admit) : open(2, cell);
    const next = ops.add(g, ops.mul(g, keep, cell), ops.mul(g, admit, squash(bounded(n, sums[3]))));
    return [ops.mul(g, open(1, next), output(next)), next];
  },
};

/**
 * The activations of every direction in turn. Each takes the alpha and beta that it needs from the front of their lists.
 */
function activationsOf(n: OnnxNode, cell: Cell, directions: number): Activation[] {
  const names = n.strings("activations") ?? new Array<readonly string[]>(directions).fill(cell.activations).flat();
  const needed = directions * cell.activations.length;
  if (names.length < needed) n.fail(`it needs ${needed} activations, and has ${names.length}`);
  const lists = ["activation_alpha", "activation_beta"].map((name) => n.floats(name) ?? []);
  return names.map((name) => namedActivation(n, name, (i) => lists[i].shift()));
}

/** Gives the output of every step, and then the final state. */
function runDirection(
  n: OnnxNode,
  cell: Cell,
  weights: Weights,
  projected: Value,
  initial: Value[],
  backward: boolean,
): Value[] {
  const { g } = n;
  const [steps, given] = [projected.shape[0], n.optional(4, 1)];
  const lengths = given && lengthsWithin(n, given, steps);
  const advance = (time: Value, input: Value, state: readonly Value[]): { state: Value[]; emitted: Value[] } => {
    const next = cell.step(n, weights, input, state);
    if (lengths === undefined) return { state: next, emitted: [next[0]] };
    // Past its length, a sequence keeps its state and gives zeros. Going backward, it has not begun there.
    const active = ops.unsqueeze(g, ops.less(g, time, lengths), 1);
    return {
      state: next.map((value, i) => ops.where(g, active, value, state[i])),
      emitted: [ops.where(g, active, next[0], 0)],
    };
  };
  if (steps === 1) {
    // A streaming model takes one step at a time, and with no loop around it the step fuses with its neighbours.
    const { state, emitted } = advance(g.size(0, "int32"), ops.squeeze(g, projected, 0), initial);
    return [ops.unsqueeze(g, emitted[0], 0), ...state];
  }
  const last = g.size(sz.sub(steps, 1), "int32");
  const order = backward ? LoopOutput.Reverse : LoopOutput.Concatenate;
  const spec = { state: initial, scanned: [backward ? ops.flip(g, projected, 0) : projected], orders: [order] };
  const { collected, final } = g.loop(spec, (trip, state, [input]) =>
    advance(backward ? ops.sub(g, last, trip) : trip, input, state),
  );
  return [collected[0], ...final];
}

/** `weightsOf` gives the input's weights and the recurrence's, as [directions, gates · hidden, size]. */
const recurrent =
  (cell: Cell, weightsOf: (n: OnnxNode) => Value[] = (n) => [n.input(1, 3), n.input(2, 3)]): Operator =>
  (n) => {
    const { g } = n;
    const batchFirst = n.flag("layout");
    const reorder = (x: Value): Value => (batchFirst ? ops.swapAxes(g, x, 0, 1) : x);
    const [x, projections, recurrences] = [reorder(n.input(0, 3)), ...weightsOf(n)];
    const backwards = { forward: [false], reverse: [true], bidirectional: [false, true] }[
      n.choice("direction", "forward", "reverse", "bidirectional")
    ];
    const activations = activationsOf(n, cell, backwards.length);
    const size = recurrences.shape[2];
    const [width, stateShape] = [sz.mul(size, cell.gates), [x.shape[1], size]];

    const results = backwards.map((backward, direction) => {
      const own = (value: Value): Value => ops.squeeze(g, ops.narrow(g, value, 0, direction, 1), 0);
      const [given, peepholes] = [n.optional(3, 2), n.optional(7, 2)].map((value) => value && own(value));
      const [inputBias, recurrentBias] = ops.split(
        g,
        given ?? g.full(x.dtype, [sz.mul(width, 2)], 0),
        [width, width],
        0,
      );
      const bias = cell.foldsBias(n) ? ops.add(g, inputBias, recurrentBias) : inputBias;
      const initial = Array.from({ length: cell.states }, (_, i) => {
        const state = n.optional(5 + i, 3);
        if (state === undefined) return g.full(x.dtype, stateShape, 0);
        return g.conform(
          own(reorder(state)),
          stateShape,
          () => `each initial state must be ${sz.formatShape(stateShape)}`,
        );
      });
      const weights: Weights = {
        recurrence: own(recurrences),
        biases: [inputBias, recurrentBias],
        peepholes,
        activations: activations.slice(direction * cell.activations.length),
      };
      return runDirection(n, cell, weights, ops.add(g, project(g, x, own(projections)), bias), initial, backward);
    });
    const [outputs, ...states] = results[0].map((_, i) => results.map((result) => result[i]));
    const y = ops.stack(g, outputs, 1);
    return [batchFirst ? ops.moveAxis(g, y, 2, 0) : y, ...states.map((parts) => reorder(ops.stack(g, parts, 0)))];
  };

export const RECURRENT: OperatorTable = {
  GRU: recurrent(GATED),
  LSTM: recurrent(LONG_SHORT_TERM),
  RNN: recurrent(SIMPLE),
};

/** ONNX Runtime's LSTM with 8-bit weights, which are transposed. The activations stay in floating point here. */
export const quantizedLstm: Operator = recurrent(LONG_SHORT_TERM, (n) =>
  [0, 1].map((i) => {
    const [scale, zero] = [8, 9].map((position) => {
      const parameter = n.input(position + 2 * i, 1, 2);
      return n.g.reshape(parameter, [parameter.shape[0], 1, parameter.shape[1] ?? 1]);
    });
    return ops.swapAxes(n.g, dequantize(n.g, n.input(1 + i, 3), scale, zero), 1, 2);
  }),
);
