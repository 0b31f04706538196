/** What the server checks run: a network whose answers are known exactly, and programs that take long or never end. */

import assert from "node:assert/strict";
import * as tk from "tensorkiln";
import { node, tensor, writeModel } from "../../test/onnx/write.ts";

export const WIDTH = 64;
/** The weights are then large enough to be packed, and to have their pages given back. */
const HIDDEN = 512;
/** Rows repeat with this period. */
const KINDS = 13;

/** Small integers, so that every sum is exact in any order. */
const first = (position: number): number => ((position * position) % 7) - 2;
const second = (position: number): number => (position % 5) - 2;
const element = (kind: number, column: number): number => ((kind * (column + 3) + column) % KINDS) - 6;

export const NETWORK: Uint8Array = writeModel({
  inputs: { x: ["float32", ["n", WIDTH]] },
  outputs: { y: ["float32", ["n", WIDTH]] },
  constants: { u: tensor("float32", [WIDTH, HIDDEN], first), v: tensor("float32", [HIDDEN, WIDTH], second) },
  nodes: [node("MatMul", ["x", "u"], "a"), node("Relu", ["a"], "h"), node("MatMul", ["h", "v"], "y")],
});

const times = (row: Float32Array, weight: typeof first, columns: number): Float32Array =>
  new Float32Array(columns).map((_, j) => row.reduce((sum, x, i) => sum + x * weight(i * columns + j), 0));

const QUESTIONS = Array.from({ length: KINDS }, (_, kind) => new Float32Array(WIDTH).map((_, i) => element(kind, i)));
const ANSWERS = QUESTIONS.map((row) =>
  times(
    times(row, first, HIDDEN).map((x) => Math.max(x, 0)),
    second,
    WIDTH,
  ),
);

function stacked(kinds: readonly Float32Array[], rows: number, seed: number): Float32Array<ArrayBuffer> {
  const all = new Float32Array(rows * WIDTH);
  for (let row = 0; row < rows; row++) all.set(kinds[(row + seed) % KINDS], row * WIDTH);
  return all;
}

export const question = (rows: number, seed: number): Float32Array<ArrayBuffer> => stacked(QUESTIONS, rows, seed);

export function requireAnswer(actual: unknown, rows: number, seed: number): void {
  const expected = stacked(ANSWERS, rows, seed);
  assert(actual instanceof Float32Array && actual.length === expected.length, `no answer for ${rows} rows`);
  for (let i = 0; i < expected.length; i++) if (actual[i] !== expected[i]) assert.fail(`wrong at ${i} of ${rows} rows`);
}

/** Runs the network, and throws unless it is right. */
export async function ask(network: tk.Program, rows: number, seed = 0, signal?: AbortSignal): Promise<void> {
  const { y } = await network.run({ x: tk.tensor(question(rows, seed), { shape: [rows, WIDTH] }) }, { signal });
  requireAnswer(y.dataSync(), rows, seed);
}

/** A program, inputs with which it ends at once and gives `expected`, and inputs with which it goes on and on. */
export interface Marathon {
  readonly program: tk.Program;
  readonly brief: tk.NamedTensors;
  readonly expected: number;
  readonly endless: tk.NamedTensors;
}

/** Applies `trip` until a count reaches the goal, which a negative goal takes 2⁶⁴ trips to do. */
function loopOver(x: tk.Tensor, trip: (x: tk.Tensor) => tk.Tensor, expected: number, device: string): Marathon {
  const program = tk.trace(
    ({ goal, x: start }) => {
      const { state } = tk.loop({
        init: { count: goal.mul(0), x: start },
        while: ({ count }) => count.notEqual(goal),
        body: ({ count, x: current }) => ({ state: { count: count.add(1), x: trip(current) } }),
      });
      return { y: state.x.max() };
    },
    { goal: { dtype: "int64", shape: [] }, x: { dtype: x.dtype, shape: x.shape } },
    { device },
  );
  return { program, expected, brief: { x, goal: tk.tensor(1n) }, endless: { x, goal: tk.tensor(-1n) } };
}

const filled = (shape: number[], value: number): tk.Tensor =>
  tk.tensor(new Float32Array(shape.reduce((a, b) => a * b)).fill(value), { shape });

/** Enough 32-bit elements to fill any cache. */
const UNCACHED = 2 ** 24;

/** One kernel, which compares every point with every other. A task is a few points against all the others. */
function allPairs(points: number, device: string): Marathon {
  const program = tk.trace(
    ({ x }) => ({ y: x.expandDims(1).sub(x).cos().sum(1).sum() }),
    { x: { dtype: "float32", shape: ["n"] } },
    { device },
  );
  return { program, brief: { x: filled([4], 1) }, expected: 16, endless: { x: filled([points], 1) } };
}

export const MARATHONS = {
  "a loop of tiny trips": (device) => loopOver(filled([1], 1), (x) => x.add(1), 2, device),
  "a loop of 1024³ products": (device) =>
    loopOver(filled([1024, 1024], 2 ** -10), (x) => x.matmul(x), 2 ** -10, device),
  "a loop of gathers that miss the cache": (device) => {
    // An odd multiplier makes it a permutation.
    const positions = new Int32Array(UNCACHED).map((_, i) => Math.imul(i, 2654435761) & (UNCACHED - 1));
    return loopOver(tk.tensor(positions), (x) => x.indexSelect(0, x), UNCACHED - 1, device);
  },
  "one kernel of 2¹⁸ sums of 2¹⁸": (device) => allPairs(2 ** 18, device),
  "one kernel of 2²⁰ sums of 2²⁰": (device) => allPairs(2 ** 20, device),
} satisfies Record<string, (device: string) => Marathon>;

export async function requireUsable({ program, brief, expected }: Marathon): Promise<void> {
  assert.equal((await program.run(brief)).y.item(), expected);
}
