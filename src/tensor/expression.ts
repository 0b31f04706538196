/**
 * What stands behind a tensor: data, a parameter of a function that is being traced, or a step that has yet to run.
 * Lazy tensors and traces are the same thing, a graph of steps, and differ only in what its leaves are.
 */

import type { TensorkilnError } from "../error.ts";
import type { Builder } from "../graph/builder.ts";
import type { TensorData } from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import type { TensorType, Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import type { Device } from "../runtime/device.ts";
import type { Scope } from "./scope.ts";

/** One call of an operation, without its tensors. It can be written into any graph, for operands of any sizes. */
export interface Step {
  /** The function that the user called. */
  readonly name: string;
  /** Steps with equal keys build the same thing. */
  readonly key: string;
  build(g: Builder, operands: readonly Value[]): readonly Value[];
}

export interface Application {
  readonly step: Step;
  readonly operands: readonly Expression[];
  readonly resultCount: number;
  /** An upper bound on how much it keeps waiting: see `evaluate.ts`. */
  weight: number;
  /** Whether it has run once already, as part of something else whose intermediate values were not kept. */
  hasRun: boolean;
}

export type State =
  | { readonly kind: "data"; readonly data: TensorData }
  | { readonly kind: "pending"; readonly application: Application; readonly index: number }
  /** `reveal` gives the contents of a small argument of `jit`, and makes other contents trace again. */
  | { readonly kind: "parameter"; readonly reveal?: () => TensorData | undefined }
  /** It ran before anyone read it, and the error waits for the read. */
  | { readonly kind: "failed"; readonly error: TensorkilnError };

let created = 0;

/** The serial number that the next expression will get. */
export const nextSerial = (): number => created;

export class Expression {
  readonly serial: number = created++;
  readonly dtype: DType;
  /** Symbolic inside a trace, and wherever a size depends on data that has not been computed. */
  shape: readonly Size[];
  readonly device: Device;
  /** The innermost trace whose parameters it depends on. */
  readonly scope: Scope | undefined;
  state: State;
  /** Whether anything but its tensor may still read the bytes, which then cannot be donated. */
  shared = false;

  constructor({ dtype, shape }: TensorType, device: Device, state: State, scope?: Scope) {
    this.dtype = dtype;
    this.shape = shape;
    this.device = device;
    this.state = state;
    this.scope = scope;
  }
}

export const dataExpression = (data: TensorData, device: Device): Expression =>
  new Expression(data, device, { kind: "data", data });

export const isStatic = (type: TensorType): boolean => type.shape.every((size) => typeof size === "number");
