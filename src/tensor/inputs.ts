/** Expressions as the inputs of a run. On a device that cannot block, they may have to be waited for. */

import { invariant, WouldBlock, wouldBlock } from "../error.ts";
import { fetchData, fetchDataSync, isOnHost, type Remote, type TensorHandle } from "../graph/data.ts";
import { canSteer } from "../graph/facts.ts";
import type { Device } from "../runtime/device.ts";
import { type Expression, hold, release } from "./expression.ts";

/** Up to this size, sending a tensor with each run costs less than a buffer of its own on the GPU. */
const MAX_RESENT_BYTES = 1024;

export const cannotWait = (operation: string, { name }: Device): WouldBlock =>
  new WouldBlock(`${operation}: ${name} cannot be read synchronously. Await t.array() or t.data()`);

/** The contents of an expression that has been computed. */
export function dataIn({ state, device }: Expression, operation = "read"): TensorHandle {
  if (state.kind === "failed") throw state.error;
  if (state.kind === "running") throw cannotWait(operation, device);
  invariant(state.kind === "data", "an expression is read before it is computed");
  return state.data;
}

/**
 * `dataIn`, as a run's input. A GPU's tensor whose elements are still on the host is uploaded now, and stays uploaded.
 */
export function inputFrom(expression: Expression): TensorHandle {
  const data = dataIn(expression);
  const { device } = expression;
  if (!device.upload || data.remote || data.bytes.length <= MAX_RESENT_BYTES) return data;
  expression.state = { kind: "data", data: device.upload(data) };
  return expression.state.data;
}

/** `inputFrom`, but for a tensor that is still running too. That one can be compiled for, and not yet be run on. */
export function handleOf(expression: Expression): TensorHandle {
  const { dtype, shape, state, device } = expression;
  if (state.kind !== "running") return inputFrom(expression);
  const remote: Remote = {
    device: device.name,
    fetched: false,
    fetch: async () => (await state.done.then(() => fetchData(dataIn(expression)))).bytes,
    fetchSync: () => fetchDataSync(dataIn(expression)).bytes,
    // The memory will be the expression's.
    dispose(): void {},
  };
  return { dtype, shape: shape as readonly number[], remote };
}

/** Gives undefined where compiling needs elements that have yet to arrive. */
export function unlessBlocked<Result>(compile: () => Result): Result | undefined {
  try {
    return compile();
  } catch (error) {
    if (wouldBlock(error)) return undefined;
    throw error;
  }
}

/**
 * Whether the elements must be downloaded before a run on `device`: to move them there, or because the compiler may ask
 * for a small input's values and could not wait for them.
 */
function needsFetch({ state, device: home }: Expression, device: Device): boolean {
  if (state.kind !== "data" || isOnHost(state.data)) return false;
  return home !== device || (!home.blocks && canSteer(state.data));
}

export const isAtHand = (input: Expression, device: Device): boolean =>
  input.state.kind !== "pending" && input.state.kind !== "running" && !needsFetch(input, device);

/** Waits until inputs that are not pending are at hand. The caller holds them. */
export async function untilAtHand(inputs: readonly Expression[], device: Device): Promise<void> {
  await Promise.all(inputs.map(({ state }) => state.kind === "running" && state.done));
  await Promise.all(inputs.map((input) => needsFetch(input, device) && dataIn(input).remote?.fetch()));
}

/** Keeps the inputs for as long as `use` takes. */
export async function holding<Result>(inputs: readonly Expression[], use: () => Promise<Result>): Promise<Result> {
  hold(inputs);
  try {
    return await use();
  } finally {
    release(inputs);
  }
}

/** Runs as soon as the inputs have arrived. Until then the results are running, and an error waits for their read. */
export function runLater(
  inputs: readonly Expression[],
  results: readonly Expression[],
  device: Device,
  run: (data: TensorHandle[]) => Promise<readonly TensorHandle[]>,
): Promise<void> {
  const done = holding(inputs, () => untilAtHand(inputs, device).then(() => run(inputs.map(inputFrom)))).then(
    (outputs) => settleAll(results, outputs),
    (error: unknown) => failAll(results, error),
  );
  for (const result of results) result.settle({ kind: "running", done });
  return done;
}

export function settleAll(results: readonly Expression[], outputs: readonly TensorHandle[]): void {
  for (const [i, result] of results.entries()) result.settle({ kind: "data", data: outputs[i] });
}

export function failAll(results: readonly Expression[], error: unknown): void {
  for (const result of results) result.settle({ kind: "failed", error });
}
