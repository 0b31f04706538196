/** What passes between a program and the thread that compiles it. */

import { type ErrorCode, TensorkilnError } from "../../error.ts";
import { WeightNeeded } from "../../graph/constant.ts";
import type { TensorData } from "../../graph/data.ts";
import { countOf } from "../../graph/data.ts";
import { MAX_STEERING_ELEMENTS } from "../../graph/facts.ts";
import type { GuardedImage, Request } from "../../variants/maker.ts";
import type { Outline } from "./outline.ts";

export interface Job {
  readonly outline: Outline;
  /** Equal for equal outlines, so that one need not be decoded twice in a row. */
  readonly outlineId: number;
  readonly request: Request;
}

/** A clone of an error loses its class and fields, so those are spelt out. */
export type Answer =
  | { readonly kind: "image"; readonly made: GuardedImage }
  | { readonly kind: "weight needed"; readonly number: number }
  | { readonly kind: "refusal"; readonly code: ErrorCode; readonly message: string }
  | { readonly kind: "fault"; readonly error: unknown };

const NO_BYTES = new Uint8Array();

/** As much of an input as the compiler may look at: its type, and the elements of a small one. */
export function asCompilerSees(input: TensorData): TensorData {
  const { dtype, shape } = input;
  return { dtype, shape, bytes: countOf(shape) <= MAX_STEERING_ELEMENTS ? input.bytes.slice() : NO_BYTES };
}

export function answerFrom(work: () => GuardedImage): Answer {
  try {
    return { kind: "image", made: work() };
  } catch (error) {
    if (error instanceof WeightNeeded) return { kind: "weight needed", number: error.number };
    if (error instanceof TensorkilnError) return { kind: "refusal", code: error.code, message: error.message };
    return { kind: "fault", error };
  }
}

/** Gives or throws what the work did. */
export function outcomeOf(answer: Answer): GuardedImage {
  if (answer.kind === "image") return answer.made;
  if (answer.kind === "weight needed") throw new WeightNeeded(answer.number);
  throw answer.kind === "refusal" ? new TensorkilnError(answer.code, answer.message) : answer.error;
}
