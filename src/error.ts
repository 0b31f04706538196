/** The one error type that users see. */

export type ErrorCode =
  | "shape"
  | "dtype"
  | "index"
  | "overflow"
  | "singular"
  | "model"
  | "unsupported"
  | "limit"
  | "device"
  | "disposed"
  | "io"
  | "argument";

export class TensorkilnError extends Error {
  override readonly name: string = "TensorkilnError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** A synchronous call needs elements from a device that no thread can wait for. */
export class WouldBlock extends TensorkilnError {
  constructor(message: string) {
    super("device", message);
  }
}

/**
 * A graph needs a fact that only its data can tell, such as a rank, or the compiler's guess at one was wrong. The same call
 * may succeed a step at a time: see `program/stepwise/`.
 */
export class Unforeseen extends TensorkilnError {}

/** Whether the error, or one that caused it, is a `WouldBlock`. The same call may then succeed once the elements are here. */
export const wouldBlock = (error: unknown): boolean =>
  error instanceof WouldBlock || (error instanceof TensorkilnError && wouldBlock(error.cause));

/** The error as part of something larger, such as an ONNX node or a function, whose `name` its message then starts with. */
export function attributedTo(name: string, error: unknown): unknown {
  if (!(error instanceof TensorkilnError)) return error;
  // Operations in `ops/` already speak in the name that their caller gives them.
  const isNamed = error.message.startsWith(`${name}:`) || error.message.startsWith(`${name} `);
  const Kind = error instanceof Unforeseen ? Unforeseen : TensorkilnError;
  return isNamed ? error : new Kind(error.code, `${name}: ${error.message}`, { cause: error });
}

export const DATA_CODES = ["index", "overflow", "singular"] as const;

/** A condition on data. A kernel can only check indices, so it reads out of range where the condition fails. */
export interface Assertion {
  readonly code: (typeof DATA_CODES)[number];
  /** A `#` stands for the index less one. */
  readonly problem: string;
}

/** What a check of an index from data is for, and so what its error says. */
export interface CheckPurpose {
  /** What the user wrote: a function or an ONNX node. */
  readonly operation: string;
  /** Only where the index is not the user's, and stands for this. */
  readonly assertion?: Assertion;
}

/** The same words on every device. */
export function failedIndexCheck(
  { operation, assertion }: CheckPurpose,
  index: number | bigint,
  size: number,
): TensorkilnError {
  if (assertion)
    return new TensorkilnError(
      assertion.code,
      `${operation}: ${assertion.problem.replace("#", String(Number(index) - 1))}`,
    );
  return new TensorkilnError("index", `${operation}: index ${index} is out of range for an axis of size ${size}`);
}

/** Whether the error comes of a tensor's elements. Such an error waits until a result that depends on them is read. */
export const isDataError = (error: unknown): error is TensorkilnError =>
  error instanceof TensorkilnError && DATA_CODES.some((code) => code === error.code);

/** States an invariant of the compiler. A failure is a fault of ours, never of the user's input. */
export function invariant(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`tensorkiln internal error: ${what}`);
}

/** A value that an invariant says is there. */
export function present<T>(value: T | undefined, what: string): T {
  invariant(value !== undefined, `missing ${what}`);
  return value;
}
