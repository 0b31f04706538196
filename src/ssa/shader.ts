/**
 * The SSA on a GPU. A shader is a function that every thread of every workgroup runs. Its values are scalars and it has
 * no addresses, calls or early returns: memory is arrays of 32-bit words, which it reaches through intrinsics.
 */

import { type GpuFeatures, type MatrixUnits, MINIMAL_FEATURES } from "../image/target.ts";
import { type Block, blocksOf, type Intrinsic, type SsaFunction, type Target } from "./ssa.ts";

/** What lowering needs to know of a GPU. */
export interface GpuTarget extends Target, GpuFeatures {}

/** What every GPU has. */
export const MINIMAL_GPU: GpuTarget = {
  lanes: 1,
  registers: 64,
  word: "i32",
  partialNarrowAccess: false,
  quadSumBits: 0,
  quadsAreSigned: false,
  dotsOctets: false,
  waits: false,
  dotsBytePairs: false,
  loadsHalves: false,
  accumulatesDots: false,
  prefetches: false,
  ...MINIMAL_FEATURES,
};

export const isGpu = (target: Target): target is GpuTarget => "bindings" in target;

/** A buffer, by its place among a shader's bindings, or the workgroup's shared memory. */
export type Memory = number | "shared";

/**
 * Relaxed atomic operations on a word of a buffer, each of which gives the old value. `min` and `max` are signed.
 * `compareExchange(expected, replacement)` never fails spuriously. `addFloat` takes an `f32`, and has no result.
 */
export type Update = "load" | "add" | "and" | "or" | "min" | "max" | "compareExchange" | "addFloat";

/**
 * `thread` numbers the threads of a workgroup, and `subgroup` its `subgroupCount` subgroups. `elected` is a `bool` that is
 * true in one thread of each subgroup.
 */
export type Builtin = "thread" | "groupX" | "groupY" | "subgroup" | "subgroupCount" | "elected";

/**
 * On matrix units. A subgroup has numbered registers for sums, and for the factors of each side, 0 being the left. All its threads
 * do these together. A load or a store takes the index of a quad of shared memory. From there on, each row of a sum or of a left
 * factor, or each column of a right one, starts `pitch` words after the one before.
 */
export type MatrixOperation =
  | { readonly name: "clearMatrix"; readonly sum: number }
  | { readonly name: "loadMatrix"; readonly side: number; readonly factor: number; readonly pitch: number }
  | { readonly name: "multiplyMatrices"; readonly left: number; readonly right: number; readonly sum: number }
  | { readonly name: "storeMatrix"; readonly sum: number; readonly pitch: number };

export const isMatrixOperation = (operation: ShaderOperation): operation is MatrixOperation =>
  operation.name.includes("Matri");

/** Operands and results are `i32` unless a comment says otherwise. */
export type ShaderOperation =
  | MatrixOperation
  | { readonly name: "builtin"; readonly builtin: Builtin }
  /** One of the words that a dispatch passes to all its threads. */
  | { readonly name: "parameter"; readonly position: number }
  /** (index) to one word or four. The index of four is a multiple of four. */
  | { readonly name: "read"; readonly memory: Memory }
  /** (index, one word or four), likewise. */
  | { readonly name: "write"; readonly memory: Memory }
  /** (index, ...operands). */
  | { readonly name: "update"; readonly memory: number; readonly action: Update }
  /** Waits for the whole workgroup, whose writes to shared memory are then visible. Control flow must be uniform. */
  | { readonly name: "barrier" }
  /** Combines a value over the subgroup, in uniform control flow: the sum of `i32` or `f32`, or a signed extremum. */
  | { readonly name: "subgroupReduce"; readonly fn: "add" | "min" | "max" }
  /** (x, y, z) to the face and the two coordinates of a cube map, all `f32`. */
  | { readonly name: "cubeFace" }
  /** The low word of a counter of the subgroup's cycles. */
  | { readonly name: "clock" };

/** Whether an operation matters even if nothing uses its results. */
export const hasEffect = (operation: ShaderOperation): boolean =>
  ["write", "update", "barrier"].includes(operation.name) || isMatrixOperation(operation);

export const intrinsicsIn = ({ instructions }: Block): Intrinsic[] =>
  instructions.flatMap((it) => (it.kind === "intrinsic" ? it : blocksOf(it).flatMap(intrinsicsIn)));

export interface Shader {
  /** It has no parameters, and its one `return` comes last. */
  readonly fn: SsaFunction;
  /** In a workgroup. */
  readonly threads: number;
  readonly sharedWords: number;
  /** Those that it uses, if any. */
  readonly matrixUnits?: MatrixUnits;
  /** How many words a dispatch passes. */
  readonly parameters: number;
  /** For each buffer, whether the shader may change it. A dispatch binds no such buffer twice. */
  readonly writable: readonly boolean[];
}
