import { TensorkilnError } from "../error.ts";

/** An allocation was refused. Unlike other `limit` errors, it may not recur once other memory has been freed. */
export class OutOfMemory extends TensorkilnError {
  constructor(what: string, options?: ErrorOptions) {
    super("limit", `out of memory: ${what}`, options);
  }
}

/** Zeros that the garbage collector owns. */
export function newBytes(length: number): Uint8Array {
  try {
    return new Uint8Array(length);
  } catch (cause) {
    throw new OutOfMemory(`${length} bytes cannot be allocated`, { cause });
  }
}

/** A copy that the garbage collector owns. The engine's own refusal would be a bare `RangeError`. */
export function copyBytes(bytes: Uint8Array): Uint8Array {
  try {
    return new Uint8Array(bytes);
  } catch (cause) {
    throw new OutOfMemory(`a copy of ${bytes.length} bytes cannot be allocated`, { cause });
  }
}
