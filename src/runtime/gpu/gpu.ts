/**
 * What a graphics API must offer for plans to run on it. All work goes through one queue: writes, submissions and reads
 * take effect in the order of their calls, and each sees all that the earlier ones did.
 */

import type { ShaderCode } from "../../image/image.ts";
import type { GpuFeatures, ShaderLanguage } from "../../image/target.ts";

/** Anything may be freed at any time. The driver keeps it until the work already submitted has ended. */
export interface Resource {
  free(): void;
}

export interface GpuBuffer extends Resource {
  readonly bytes: number;
  /** The API's own. */
  readonly handle: unknown;
}

export type Pipeline = Resource;

/** A third of a second, at 50 and at 400 thousand million multiply-adds a second. */
export const SUBMISSION_WORK: Readonly<Record<"integrated" | "discrete", number>> = {
  integrated: 2 ** 34,
  discrete: 2 ** 37,
};

export interface Dispatch {
  readonly kind: "dispatch";
  readonly pipeline: Pipeline;
  /** Each is bound whole. */
  readonly buffers: readonly GpuBuffer[];
  readonly parameters: readonly number[];
  /** Workgroups along x and y, each from 1 to 65,535. */
  readonly groups: readonly [number, number];
}

/** Commands between two barriers may run at once. Lengths are positive multiples of 4, from the start of a buffer. */
export type Command =
  | Dispatch
  | { readonly kind: "copy"; readonly from: GpuBuffer; readonly to: GpuBuffer; readonly bytes: number }
  | { readonly kind: "clear"; readonly buffer: GpuBuffer }
  | { readonly kind: "barrier" };

/** Commands that are ready to run any number of times, for as long as none of their buffers and pipelines is freed. */
export interface Recording extends Resource {
  /** It need not have finished before it is submitted again. */
  submit(): void;
}

/** The first `bytes` of a buffer. The number may be 0, and need not be a multiple of 4. */
export interface Readback {
  readonly buffer: GpuBuffer;
  readonly bytes: number;
}

/**
 * Running out of memory is a `limit` error and a lost device a `device` error. Where the API learns of a failure late,
 * the next read rejects with it.
 */
export interface Gpu {
  /** `vulkan` or `webgpu`. */
  readonly name: string;
  /** For people: the adapter and its driver. */
  description: string;
  /** What it claims, until it has been probed. */
  features: GpuFeatures;
  readonly language: ShaderLanguage;
  /** The largest buffer that a shader can bind. */
  readonly maxBufferBytes: number;
  /** The multiply-adds that the slowest GPU of its kind does well within the two seconds that a system allows one submission. */
  readonly submissionWork: number;
  /** Whether a failure has ended it for good. */
  readonly closed?: boolean;

  /** `bytes` is a positive multiple of 16, within the limit. The contents are anything. */
  allocate(bytes: number): GpuBuffer;
  /** Whether the driver can compile a shader. Asking does the device no harm. */
  accepts(shader: ShaderCode): Promise<boolean>;
  /** Access beyond a buffer's end must be harmless in the pipeline. */
  compile(shader: ShaderCode): Pipeline;

  /** Copies bytes, of any number and alignment, before it returns. The rest of their last word becomes anything. */
  write(buffer: GpuBuffer, bytes: Uint8Array): void;
  record(commands: readonly Command[]): Recording;
  /** Gives fresh arrays, once all earlier work has ended, which it waits for even if the list is empty. */
  read(readbacks: readonly Readback[]): Promise<Uint8Array[]>;
  /** Absent where the API cannot block. */
  readSync?(readbacks: readonly Readback[]): Uint8Array[];
  /** Submits commands once, and gives the milliseconds of each dispatch among them, by the GPU's timestamps if it has any. */
  time(commands: readonly Command[]): Promise<number[]>;
}
