/**
 * Runs lazy expressions. All that a read needs becomes one program, so it fuses. Every leaf is an input of that program,
 * scalars and sizes included, so the cache of programs knows only steps, dtypes and ranks.
 */

import { invariant, TensorkilnError } from "../error.ts";
import { countOf, type TensorData } from "../graph/data.ts";
import { bytesOf } from "../graph/dtype.ts";
import { formatType } from "../graph/graph.ts";
import type { Source } from "../optimize/specialize.ts";
import { Compiled } from "../runtime/compiled.ts";
import { defaultThreads } from "./defaults.ts";
import type { Expression } from "./expression.ts";
import { Recent } from "./recent.ts";
import { ancestryOf, play, record, type Tape } from "./tape.ts";

/** More than the distinct reads in a step of a large eager program, and a few megabytes of code. */
const MAX_PROGRAMS = 256;

/** A lazy tensor runs unread once this many steps wait behind it. Fusing more gains nothing, and compiles slowly. */
const MAX_WEIGHT = 256;

/** Data that a chain keeps alive weighs a step for each mebibyte, but never so much that a few tensors cannot fuse. */
const BYTES_PER_WEIGHT = 2 ** 20;
const MAX_LEAF_WEIGHT = MAX_WEIGHT / 32;

const programs = new Recent<Compiled>(MAX_PROGRAMS, (program) => program.dispose());

/** The contents of an expression that has been computed. */
export function dataIn(expression: Expression): TensorData {
  const { state } = expression;
  if (state.kind === "failed") throw state.error;
  invariant(state.kind === "data", "an expression is read before it is computed");
  return state.data;
}

export function compute(roots: readonly Expression[]): void {
  const job = plan(roots);
  job?.finish(job.program.runSync(job.inputs, { threads: defaultThreads() }));
}

export async function computeAsync(roots: readonly Expression[]): Promise<void> {
  const job = plan(roots);
  job?.finish(await job.program.run(job.inputs, { threads: defaultThreads() }));
}

export const isIndexError = (error: unknown): error is TensorkilnError =>
  error instanceof TensorkilnError && error.code === "index";

/** Computes results that nobody has read yet, and keeps `others` too. An index error waits for a read. */
export function computeEarly(results: readonly Expression[], others: readonly Expression[] = []): void {
  try {
    compute([...results, ...others]);
  } catch (error) {
    if (!isIndexError(error)) throw error;
    for (const result of results) result.state = { kind: "failed", error };
  }
}

export function weightOf({ state, dtype }: Expression): number {
  if (state.kind !== "data") return state.kind === "pending" ? state.application.weight : 0;
  return Math.min((countOf(state.data.shape) * bytesOf(dtype)) / BYTES_PER_WEIGHT, MAX_LEAF_WEIGHT);
}

/** Keeps a chain that is never read from growing without bound. */
export function limitChain(results: readonly Expression[]): void {
  const state = results[0]?.state;
  if (state?.kind !== "pending" || state.application.weight < MAX_WEIGHT) return;
  // The running weight counts a shared ancestor once for each path to it, so take the true one before acting.
  const { applications, leaves } = ancestryOf(results);
  state.application.weight = leaves.reduce((total, leaf) => total + weightOf(leaf), applications.length);
  if (state.application.weight >= MAX_WEIGHT / 2) computeEarly(results);
}

interface Job {
  readonly program: Compiled;
  readonly inputs: readonly TensorData[];
  finish(outputs: readonly TensorData[]): void;
}

function plan(roots: readonly Expression[]): Job | undefined {
  for (const root of roots) requireUntraced(root);
  const wanted = new Set(roots.filter(({ state }) => state.kind === "pending"));
  if (wanted.size === 0) return undefined;
  const { applications, leaves } = ancestryOf([...wanted]);
  const inputs = leaves.map(dataIn);
  // Nothing says whether the user still holds an intermediate tensor. One that is needed a second time is kept, so a
  // loop that reads a loss and never its weights does not compute them again from the start.
  for (const { operands, hasRun } of applications) {
    for (const operand of hasRun ? [] : operands) {
      if (operand.state.kind === "pending" && operand.state.application.hasRun) wanted.add(operand);
    }
  }
  const results = [...wanted];
  const { device } = results[0];
  const tape = record(leaves, applications, results);
  const key = `${device.name} ${inputs.map(({ dtype, shape }) => `${dtype}/${shape.length}`)} ${tape.key}`;
  return {
    program: programs.get(key) ?? programs.add(key, new Compiled(sourceOf(tape), device)),
    inputs,
    finish(outputs: readonly TensorData[]): void {
      for (const application of applications) application.hasRun = true;
      for (const [i, result] of results.entries()) {
        // Another read may have finished first, while this one was awaited.
        if (result.state.kind === "data") continue;
        result.state = { kind: "data", data: outputs[i] };
        result.shape = outputs[i].shape;
      }
    },
  };
}

/** Made here, where the closure can hold on to nothing but the tape. */
const sourceOf = (tape: Tape): Source => ({ declared: [], expand: (g, inputs) => play(g, tape, inputs) });

function requireUntraced(expression: Expression): void {
  if (expression.scope === undefined) return;
  throw new TensorkilnError(
    "argument",
    `${expression.scope.operation}: a traced ${formatType(expression)} has no value that JavaScript could read. ` +
      "To repeat or choose on a tensor use tk.loop or tk.cond, and to see one, return it",
  );
}
