/** The one error type that users see. */

export type ErrorCode =
  "shape" | "dtype" | "index" | "model" | "unsupported" | "limit" | "device" | "disposed" | "io" | "argument";

export class TensorkilnError extends Error {
  override readonly name: string = "TensorkilnError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The error as part of something larger, such as an ONNX node or a function, whose `name` its message then starts with. */
export function attributedTo(name: string, error: unknown): unknown {
  if (!(error instanceof TensorkilnError)) return error;
  // Operations in `ops/` already speak in the name that their caller gives them.
  const isNamed = error.message.startsWith(`${name}:`) || error.message.startsWith(`${name} `);
  return isNamed ? error : new TensorkilnError(error.code, `${name}: ${error.message}`, { cause: error });
}

const ASSERTION = "assert ";

/** What stands for the operation of an index that is out of range only to say that an assertion has failed. */
export const assertionLabel = (message: string): string => ASSERTION + message;

/** The same words on every device. `operation` is what the user wrote: a function or an ONNX node. */
export function indexError(operation: string, index: number | bigint, size: number): TensorkilnError {
  if (operation.startsWith(ASSERTION)) return new TensorkilnError("index", operation.slice(ASSERTION.length));
  return new TensorkilnError("index", `${operation}: index ${index} is out of range for an axis of size ${size}`);
}

/** States an invariant of the compiler. A failure is a fault of ours, never of the user's input. */
export function invariant(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`tensorkiln internal error: ${what}`);
}

/** A value that an invariant says is there. */
export function present<T>(value: T | undefined, what: string): T {
  invariant(value !== undefined, `missing ${what}`);
  return value;
}
