/** What passes between a program and the thread that compiles it. */

import { type ErrorCode, TensorkilnError, Unforeseen } from "../../error.ts";
import { isSealed, WeightNeeded } from "../../graph/constant.ts";
import {
  fetchData,
  fetchDataSync,
  isAllOnes,
  isOnHost,
  type TensorData,
  type TensorHandle,
  zeros,
} from "../../graph/data.ts";
import { canSteer } from "../../graph/facts.ts";
import type { Image } from "../../image/image.ts";
import type { GuardedImage, Request } from "../../variants/maker.ts";
import type { Outline } from "./outline.ts";

export interface Job {
  readonly outline: Outline;
  /** Equal for equal outlines, so that one need not be decoded twice in a row. */
  readonly outlineId: number;
  readonly request: Request;
  /** Whether to send a packing image ahead of the answer: see `CompileOptions`. */
  readonly wantsPacking: boolean;
}

/** A clone of an error loses its class and fields, so those are spelt out. */
export type Answer =
  | { readonly kind: "image"; readonly made: GuardedImage }
  | { readonly kind: "weight needed"; readonly number: number }
  | { readonly kind: "refusal" | "unforeseen"; readonly code: ErrorCode; readonly message: string }
  | { readonly kind: "fault"; readonly error: unknown };

/** What the thread sends. */
export type Report = Answer | { readonly kind: "packing"; readonly image: Image };

/** As much of an input as the compiler may look at: its type, and the elements of a small one. */
export async function asCompilerSees(input: TensorHandle): Promise<TensorData> {
  return sampleOf(canSteer(input) && !isOnHost(input) ? await fetchData(input) : input);
}

/** The same at once, for compiling ahead. Elements that have not reached the host are taken for zeros. */
export function sampleOf(input: TensorHandle): TensorData {
  const { dtype, shape } = input;
  // Of a large input it may ask only `isAllOnes`, which no elements or a single zero answer.
  if (!canSteer(input)) return { dtype, shape, bytes: zeros(dtype, [isAllOnes(input) ? 0 : 1]).bytes };
  return isOnHost(input) ? { dtype, shape, bytes: fetchDataSync(input).bytes.slice() } : zeros(dtype, shape);
}

export async function jobFor(
  outline: Outline,
  outlineId: number,
  request: Request,
  wantsPacking: boolean,
): Promise<Job> {
  // To send a view of a model's file would be to send the file.
  const constants = outline.constants.map((data) => (isSealed(data) ? data : { ...data, bytes: data.bytes.slice() }));
  return {
    outline: { ...outline, constants },
    outlineId,
    wantsPacking,
    request: { ...request, inputs: await Promise.all(request.inputs.map(asCompilerSees)) },
  };
}

export function answerFrom(work: () => GuardedImage): Answer {
  try {
    return { kind: "image", made: work() };
  } catch (error) {
    if (error instanceof WeightNeeded) return { kind: "weight needed", number: error.number };
    if (!(error instanceof TensorkilnError)) return { kind: "fault", error };
    return { kind: error instanceof Unforeseen ? "unforeseen" : "refusal", code: error.code, message: error.message };
  }
}

/** Gives or throws what the work did. */
export function outcomeOf(answer: Answer): GuardedImage {
  if (answer.kind === "image") return answer.made;
  if (answer.kind === "weight needed") throw new WeightNeeded(answer.number);
  if (answer.kind === "fault") throw answer.error;
  throw new (answer.kind === "refusal" ? TensorkilnError : Unforeseen)(answer.code, answer.message);
}
