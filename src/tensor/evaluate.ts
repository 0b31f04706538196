/**
 * Runs lazy expressions. All that a read needs becomes one program, so it fuses. Every leaf, scalar and size is an input
 * of that program, so the cache of programs knows only steps, dtypes and ranks.
 */

import { isDataError, TensorkilnError } from "../error.ts";
import { byteLengthOf, fetchData, fromStorage, type TensorData, type TensorHandle } from "../graph/data.ts";
import { formatType } from "../graph/graph.ts";
import type { Source } from "../optimize/specialize.ts";
import type { Device, Executable } from "../runtime/device.ts";
import { Recent } from "../runtime/recent.ts";
import { Compiled } from "../variants/compiled.ts";
import { located, sitesIn } from "./call-sites.ts";
import { defaultThreads } from "./defaults.ts";
import type { Expression } from "./expression.ts";
import {
  dataIn,
  failAll,
  holding,
  inputFrom,
  isAtHand,
  runLater,
  settleAll,
  unlessBlocked,
  untilAtHand,
} from "./inputs.ts";
import { identityOf } from "./plain-data.ts";
import { ancestryOf, play, record, type Tape } from "./tape.ts";

/** More than the distinct reads in a step of a large eager program, and a few megabytes of code. */
const MAX_PROGRAMS = 256;

/**
 * A tensor's *backlog* is the number of pending steps behind it. At this many it is computed though nobody has read it,
 * since fusing more gains nothing and compiles slowly.
 */
const MAX_BACKLOG = 256;

/**
 * The data that pending steps keep alive adds to the backlog too, up to a cap that lets a few large tensors still fuse.
 */
const BYTES_PER_STEP = 2 ** 20;
const MAX_LEAF_BACKLOG = MAX_BACKLOG / 32;

const programs = new Recent<Compiled>(MAX_PROGRAMS, (program) => program.dispose());

/** Computes tensors that are all on one device. On a device that cannot block, this only starts their runs. */
export function compute(roots: readonly Expression[]): void {
  for (const root of roots) requireUntraced(root);
  // Such a device finds an error in the data late, and it fails every result of the run. So each root has its own run.
  if (roots[0]?.device.blocks === false) for (const root of roots) start([root]);
  else runNow(plan(roots));
}

export async function computeAsync(roots: readonly Expression[]): Promise<void> {
  for (const root of roots) requireUntraced(root);
  const job = plan(roots);
  if (job === undefined) return;
  const { leaves, results, device } = job;
  await holding(leaves, async () => {
    if (!leaves.every((leaf) => isAtHand(leaf, device))) await untilAtHand(leaves, device);
    const inputs = job.withSizes(leaves.map(inputFrom));
    settleAll(results, await job.program().run(inputs, { threads: defaultThreads() }).catch(job.fail));
    job.markRun();
  });
}

/** The values of an expression, on the host. */
export function read(expression: Expression): Promise<TensorData> {
  // The tensor may be donated before the caller has finished with the bytes.
  expression.shared = true;
  return holding([expression], async () => {
    await computeAsync([expression]);
    if (expression.state.kind === "running") await expression.state.done;
    return fetchData(dataIn(expression));
  });
}

function runNow(job: Job | undefined): void {
  if (job === undefined) return;
  const inputs = job.withSizes(job.leaves.map(inputFrom));
  try {
    settleAll(job.results, job.program().runSync(inputs, { threads: defaultThreads() }));
  } catch (error) {
    job.fail(error);
  }
  job.markRun();
}

/** Starts one run for `roots` on a device that cannot block: at once, unless the host must wait for something. */
function start(roots: readonly Expression[]): void {
  const job = plan(roots);
  if (job === undefined) return;
  const { leaves, results, device } = job;
  const reused = results.filter((result) => !roots.includes(result));
  if (reused.length > 0) {
    compute(reused);
    start(roots);
    return;
  }
  const options = { threads: defaultThreads() };
  const compile = (): Executable => job.program().prepare(job.withSizes(leaves.map(inputFrom)), options)[0];
  if (leaves.every(({ state }) => state.kind === "data") && unlessBlocked(compile)?.runsSync) {
    runNow(job);
    return;
  }
  job.markRun();
  runLater(leaves, results, device, (inputs) => job.program().run(job.withSizes(inputs), options));
}

/** Computes results that nobody has read yet, and keeps `others` too. An error in the data waits for a read. */
export function computeEarly(results: readonly Expression[], others: readonly Expression[] = []): void {
  if (results[0]?.device.blocks === false) {
    compute(others);
    start(results);
    return;
  }
  try {
    compute([...results, ...others]);
  } catch (error) {
    if (!isDataError(error)) throw error;
    failAll(results, error);
  }
}

export function backlogOf({ state, dtype }: Expression): number {
  if (state.kind !== "data") return state.kind === "pending" ? state.application.backlog : 0;
  return Math.min(byteLengthOf(dtype, state.data.shape) / BYTES_PER_STEP, MAX_LEAF_BACKLOG);
}

/** Keeps a chain that is never read from growing without bound. */
export function limitChain(results: readonly Expression[]): void {
  const state = results[0]?.state;
  if (state?.kind !== "pending" || state.application.backlog < MAX_BACKLOG) return;
  // The running count has a shared ancestor once for each path to it, so count exactly before acting.
  const { applications, leaves } = ancestryOf(results);
  state.application.backlog = leaves.reduce((total, leaf) => total + backlogOf(leaf), applications.length);
  if (state.application.backlog >= MAX_BACKLOG / 2) computeEarly(results);
}

interface Job {
  readonly device: Device;
  readonly leaves: readonly Expression[];
  readonly results: readonly Expression[];
  /** The program's inputs: the leaves' data, and then the tape's sizes, if it has any. */
  withSizes(data: readonly TensorHandle[]): readonly TensorHandle[];
  /** Call this just before the run, since the cache may drop a program while a job waits. */
  program(): Compiled;
  markRun(): void;
  fail(error: unknown): never;
}

function plan(roots: readonly Expression[]): Job | undefined {
  const wanted = new Set(roots.filter(({ state }) => state.kind === "pending"));
  if (wanted.size === 0) return undefined;
  const { applications, leaves } = ancestryOf([...wanted]);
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
  const { sizes } = tape;
  // The key has the device's identity, since a GPU that was lost is opened again under the same name.
  const key = `${identityOf(device)} ${leaves.map(({ dtype, shape }) => `${dtype}/${shape.length}`)} ${tape.key}`;
  return {
    device,
    leaves,
    results,
    withSizes: (data) =>
      sizes.length > 0 ? [...data, fromStorage("int32", [sizes.length], new Int32Array(sizes))] : data,
    program: () => programs.get(key) ?? programs.add(key, new Compiled(sourceOf(tape), device)),
    fail(error): never {
      throw located(error, sitesIn(tape));
    },
    markRun(): void {
      for (const application of applications) application.hasRun = true;
    },
  };
}

/** A function of its own, so that the cached closure captures only the tape, and keeps no tensor alive. */
const sourceOf = (tape: Tape): Source => ({
  declared: [],
  expand: (g, inputs) =>
    tape.sizes.length > 0
      ? play(g, tape, inputs.slice(0, -1), g.facts.sizeParameters(inputs[inputs.length - 1]))
      : play(g, tape, inputs, []),
});

export function requireUntraced(expression: Expression): void {
  if (expression.scope === undefined) return;
  throw new TensorkilnError(
    "argument",
    `${expression.scope.operation}: a traced ${formatType(expression)} has no value that JavaScript could read. ` +
      "To repeat or choose on a tensor use tk.loop or tk.cond, and to see one, return it",
  );
}
