/** Expressions as the inputs of a run. On a device that cannot block, they may have to be waited for. */

import { invariant, TensorkilnError } from "../error.ts";
import { countOf, type TensorData } from "../graph/data.ts";
import { MAX_STEERING_ELEMENTS } from "../graph/facts.ts";
import type { Device } from "../runtime/device.ts";
import { type Expression, hold, release } from "./expression.ts";

/** Up to this size, sending a tensor with each run costs less than a buffer of its own on the GPU. */
const MAX_RESENT_BYTES = 1024;

export const cannotWait = (operation: string, { name }: Device): TensorkilnError =>
  new TensorkilnError("device", `${operation}: ${name} cannot be read synchronously. Await t.array() or t.data()`);

/** The contents of an expression that has been computed. */
export function dataIn({ state, device }: Expression, operation = "read"): TensorData {
  if (state.kind === "failed") throw state.error;
  if (state.kind === "running") throw cannotWait(operation, device);
  invariant(state.kind === "data", "an expression is read before it is computed");
  return state.data;
}

/** `dataIn`, for a run. A tensor of a GPU that is still on the host goes there now, and stays. */
export function inputFrom(expression: Expression): TensorData {
  const data = dataIn(expression);
  const { device } = expression;
  if (!device.upload || data.remote || data.bytes.length <= MAX_RESENT_BYTES) return data;
  expression.state = { kind: "data", data: device.upload(data) };
  return expression.state.data;
}

/** Enough to compile for: of a tensor that is still running, its type alone. */
export function standIn(expression: Expression): TensorData {
  if (expression.state.kind !== "running") return inputFrom(expression);
  return {
    dtype: expression.dtype,
    shape: expression.shape as readonly number[],
    get bytes(): Uint8Array {
      return dataIn(expression).bytes;
    },
  };
}

/** Gives undefined where compiling needs a value that has yet to arrive. Any other fault will come again in the run. */
export function unlessWaiting<Result>(device: Device, compile: () => Result): Result | undefined {
  try {
    return compile();
  } catch (error) {
    if (!device.blocks && error instanceof TensorkilnError && error.code === "device") return undefined;
    throw error;
  }
}

/** Whether a run on `device` needs the bytes on the host: to move them, or since compiling may ask and cannot wait. */
function needsFetch({ state, device: home }: Expression, device: Device): boolean {
  if (state.kind !== "data" || state.data.remote?.fetched !== false) return false;
  return home !== device || (!home.blocks && countOf(state.data.shape) <= MAX_STEERING_ELEMENTS);
}

export const isAtHand = (input: Expression, device: Device): boolean =>
  input.state.kind !== "pending" && input.state.kind !== "running" && !needsFetch(input, device);

/** Waits until inputs that are not pending are at hand. The caller holds them. */
export async function arrival(inputs: readonly Expression[], device: Device): Promise<void> {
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
  run: (data: TensorData[]) => Promise<readonly TensorData[]>,
): Promise<void> {
  const done = holding(inputs, () => arrival(inputs, device).then(() => run(inputs.map(inputFrom)))).then(
    (outputs) => settleAll(results, outputs),
    (error: unknown) => failAll(results, error),
  );
  for (const result of results) result.settle({ kind: "running", done });
  return done;
}

export function settleAll(results: readonly Expression[], outputs: readonly TensorData[]): void {
  for (const [i, result] of results.entries()) result.settle({ kind: "data", data: outputs[i] });
}

export function failAll(results: readonly Expression[], error: unknown): void {
  for (const result of results) result.settle({ kind: "failed", error });
}
