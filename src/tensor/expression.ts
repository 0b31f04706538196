/**
 * What stands behind a tensor: data, a parameter of a function that is being traced, or a step that has yet to run.
 * Lazy tensors and traces are the same thing, a graph of steps, and differ only in what its leaves are.
 */

import { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { TensorData, TensorHandle } from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import type { TensorType, Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import type { Device } from "../runtime/device.ts";
import { type Scope, takeSerial } from "./scope.ts";

export type CallSite = readonly [operation: string, frames: string];

/** One call of an operation, without its tensors. It can be written into any graph, for operands of any sizes. */
export interface Step {
  /** The function that the user called. */
  readonly name: string;
  /** Steps with equal keys build the same thing. */
  readonly key: string;
  /** The sizes that the call gave as numbers, each 2 or more. They are not in the key, and `build` may get symbols for them. */
  readonly sizes: readonly number[];
  /** Its own, and those of the functions that it takes. */
  readonly sites?: readonly CallSite[];
  build(g: Builder, operands: readonly Value[], sizes: readonly Size[]): readonly Value[];
}

export interface Application {
  readonly step: Step;
  readonly operands: readonly Expression[];
  readonly resultCount: number;
  /** How many of its results are still pending. It holds its operands until none is. */
  unsettled: number;
  /** An upper bound on the number of pending steps behind it: see `MAX_BACKLOG` in `evaluate.ts`. */
  backlog: number;
  /** Whether it has run once already, as part of something else whose intermediate values were not kept. */
  hasRun: boolean;
}

export type State =
  | { readonly kind: "data"; readonly data: TensorHandle }
  | { readonly kind: "pending"; readonly application: Application; readonly index: number }
  /** Its run has been started on a device that cannot block. `done` never rejects. */
  | { readonly kind: "running"; readonly done: Promise<void> }
  /**
   * A parameter of a traced function. Under `jit`, `reveal` gives the elements of a small argument, and adds a guard so
   * that other elements trace again.
   */
  | { readonly kind: "parameter"; readonly reveal?: () => TensorData | undefined }
  /** Its run failed before anyone read it. The error is thrown by the read. */
  | { readonly kind: "failed"; readonly error: unknown };

const DROPPED: State = { kind: "failed", error: new TensorkilnError("disposed", "a tensor has been disposed") };

export class Expression {
  readonly serial: number = takeSerial();
  readonly dtype: DType;
  /** Symbolic inside a trace, and wherever a size depends on data that has not been computed. */
  shape: readonly Size[];
  readonly device: Device;
  /** The innermost trace whose parameters it depends on. */
  readonly scope: Scope | undefined;
  state: State;
  /** Whether anything but its tensor may still read the bytes, which then cannot be donated. */
  shared = false;
  /** The tensors, pending steps and runs that need it. Only a GPU's memory is freed by this count: see `release`. */
  holders = 0;

  constructor({ dtype, shape }: TensorType, device: Device, state: State, scope?: Scope) {
    this.dtype = dtype;
    this.shape = shape;
    this.device = device;
    this.state = state;
    this.scope = scope;
  }

  /** Takes the outcome of a run, unless another run has finished first or nothing needs it any more. */
  settle(next: State): void {
    const { state } = this;
    if (state.kind === "data" || state === DROPPED) {
      if (next.kind === "data") next.data.remote?.dispose();
      return;
    }
    this.state = next;
    if (next.kind === "data") this.shape = next.data.shape;
    if (state.kind === "pending" && --state.application.unsettled === 0) release(state.application.operands);
  }
}

export function hold(expressions: readonly Expression[]): void {
  for (const expression of expressions) expression.holders++;
}

/** Frees what nothing holds on a GPU. A tensor that was never disposed of still holds, and is left to the collector. */
export function release(expressions: readonly Expression[]): void {
  const queue = [...expressions];
  for (const expression of queue) {
    if (--expression.holders > 0 || !isOnGpu(expression)) continue;
    const { state } = expression;
    expression.state = DROPPED;
    if (state.kind === "data") state.data.remote?.dispose();
    if (state.kind === "pending" && --state.application.unsettled === 0) queue.push(...state.application.operands);
  }
}

export const isOnGpu = ({ device }: Expression): boolean => device.upload !== undefined;

/** The results of a step that has yet to run. */
export function pendingResults(
  step: Step,
  operands: readonly Expression[],
  types: readonly TensorType[],
  { device, scope, backlog }: { device: Device; scope: Scope | undefined; backlog: number },
): Expression[] {
  hold(operands);
  const application = { step, operands, resultCount: types.length, unsettled: types.length, backlog, hasRun: false };
  return types.map((type, index) => new Expression(type, device, { kind: "pending", application, index }, scope));
}

export const dataExpression = (data: TensorHandle, device: Device): Expression =>
  new Expression(data, device, { kind: "data", data });

export const isStatic = (type: TensorType): boolean => type.shape.every((size) => typeof size === "number");

let unreadSizes = 0;

/**
 * The type of a result that is not read at once. The symbols of its graph mean nothing outside it, so each size that
 * depends on data gets a new, unique one.
 */
export const withOwnSymbols = ({ dtype, shape }: TensorType): TensorType => ({
  dtype,
  shape: shape.map((size) => (typeof size === "number" ? size : sz.dataSymbol(`_unread${unreadSizes++}`))),
});
