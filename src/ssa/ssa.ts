/** Typed vector SSA with structured control flow. It knows of addresses and lanes, and nothing of tensors. */

import type { ShaderOperation } from "./shader.ts";

export type ScalarType = "bool" | "i32" | "i64" | "f32" | "f64";

/**
 * What an instruction set can do, whichever processor runs it. A vector holds `lanes` values of `bool`, `i32` or `f32`.
 * In a function for a `widened` target it holds `bool`, `i64` or `f64` instead.
 */
export interface Target {
  readonly lanes: number;
  /** The vector registers that an inner loop can count on. */
  readonly registers: number;
  /** The same two for vectors of 64-bit lanes, if it has those. */
  readonly wide?: Pick<Target, "lanes" | "registers">;
  readonly isWide?: boolean;
  /** The type of addresses and sizes, and of every function's parameters and result. */
  readonly word: "i32" | "i64";
  /** Whether 8-bit and 16-bit elements can be loaded and stored with a `count`. */
  readonly partialNarrowAccess: boolean;
  /** The width in which `dotQuads` adds its products, or 0 where there is no such operation. */
  readonly quadSumBits: 0 | 16 | 32;
  /** Whether `dotQuads` takes the bytes of both its operands as signed. */
  readonly quadsAreSigned: boolean;
  /** Whether it has `dotOctets`, `lowHalves` and `highHalves`. */
  readonly dotsOctets: boolean;
  /** Whether it has `dotBytePairs` and `addHalves`. */
  readonly dotsBytePairs: boolean;
  /** Whether it loads vectors of `f16`. */
  readonly loadsHalves: boolean;
  /** Whether one instruction does a `dotPairs` or `dotQuads` and adds it to a sum, as with VNNI. */
  readonly accumulatesDots: boolean;
  /** Whether `prefetch` does anything. */
  readonly prefetches: boolean;
  /** Whether it has `wait` and `notify`. Machine code must ask its operating system instead. */
  readonly waits: boolean;
}

/**
 * The target for a function whose vectors all have 64-bit lanes. Of `f64` they have every operation but conversions, and of `i64`
 * only `add`, `sub`, the bitwise ones and signed comparisons.
 */
export const widened = <T extends Pick<Target, "wide">>(target: T): T => ({ ...target, ...target.wide, isWide: true });

export const laneBytesOf = ({ isWide }: Pick<Target, "isWide">): number => (isWide ? 8 : 4);

export interface Value {
  readonly id: number;
  readonly type: ScalarType;
  readonly vector: boolean;
  /** How many blocks enclose its definition. */
  readonly depth: number;
  /** The operation that makes it, if it is pure. */
  readonly definition: Constant | Operation | undefined;
}

/**
 * Integers are signed unless the name starts with `u`.
 * - `min(a, b)` is `b < a ? b : a` and `max(a, b)` is `a < b ? b : a`, so a NaN in `a` comes through and one in `b` not.
 * - `fma` rounds once or twice, as the target likes. `round` takes ties to even.
 * - Integer division is for scalars, and is never given a divisor of 0, or of -1 if signed.
 * - A shift count is below the type's width. For a vector it is the same in every lane.
 * - `dotPairs` reads each `i32` lane of two vectors as two signed 16-bit integers, and adds their two products.
 * - `dotQuads` does so with four unsigned bytes and four signed ones. Each two products must sum within `quadSumBits`.
 * - `dotOctets` reads each half of two vectors as eight signed bytes. Its four lanes are the dot products of the first's low half
 *   with each half of the second, and then those of its high half.
 * - `lowHalves` joins the low 64 bits of two vectors, or two `f64`. `highHalves` joins the high 64 bits.
 * - `dotBytePairs` is the first step of `dotQuads`, for unsigned bytes below 128: each two products are summed into a 16-bit half of
 *   the lane. `addHalves` adds such halves.
 * - `convert` changes the type and keeps the signed value. A float out of the integer's range gives any value.
 * - `swap(v, d)` exchanges each lane `i` with lane `i ^ d`, for a constant power of two `d`.
 * - `opaque` gives a float as it is, and keeps a GPU's driver from rearranging arithmetic across it.
 * - `widenHalf` gives the `f32` of the float16 in an `i32`'s low bits, on a GPU that `widensHalves`.
 * - `packHalves` rounds two `f32` to the nearest float16, and gives their bits, the first in the low half.
 */
export type Opcode =
  | Arithmetic
  | Comparison
  | ("neg" | "abs" | "sqrt" | "floor" | "ceil" | "trunc" | "round")
  | ("fma" | "dotPairs" | "dotQuads" | "dotBytePairs" | "addHalves" | "select" | "convert" | "uconvert" | "bitcast")
  | ("dotOctets" | "lowHalves" | "highHalves")
  | ("splat" | "laneNumbers" | "swap" | "firstLane" | "any")
  | ("opaque" | "widenHalf" | "packHalves");

export type Arithmetic =
  | ("add" | "sub" | "mul" | "div" | "udiv" | "rem" | "urem" | "min" | "max")
  | ("and" | "or" | "xor" | "shl" | "shr" | "ushr");

export type Comparison = "eq" | "ne" | "lt" | "le" | "ult" | "ule";

export const COMPARISONS: ReadonlySet<Opcode> = new Set<Comparison>(["eq", "ne", "lt", "le", "ult", "ule"]);

/**
 * What memory holds. The narrow ones widen to `i32` on a load, and are cut down on a store. A vector load of
 * `i8x2` or `u8x2` widens two bytes into the halves of each lane, and one of `f16` widens to `f32`.
 */
export type Element = "i8" | "u8" | "i8x2" | "u8x2" | "i16" | "u16" | "f16" | "i32" | "i64" | "f32" | "f64";

const ELEMENT_BYTES = {
  i8: 1,
  u8: 1,
  i8x2: 2,
  u8x2: 2,
  i16: 2,
  u16: 2,
  f16: 2,
  i32: 4,
  f32: 4,
  i64: 8,
  f64: 8,
} as const;

export const elementBytes = (element: Element): number => ELEMENT_BYTES[element];

export interface Address {
  readonly base: Value;
  /** In bytes. */
  readonly offset: number;
}

/** An `i64` is a bigint only where a number would not be exact, a `bool` is 0 or 1, and a vector has the value in every lane. */
export interface Constant {
  readonly kind: "constant";
  readonly result: Value;
  readonly value: number | bigint;
}

export interface Operation {
  readonly kind: "operation";
  readonly result: Value;
  readonly opcode: Opcode;
  readonly operands: readonly Value[];
}

/** Whatever its type, a wide vector is loaded and stored as twice as many `i32`. With a `count`, a word from 1 to `lanes`, only the first lanes are accessed. The others load as anything. */
export interface Load {
  readonly kind: "load";
  readonly result: Value;
  readonly element: Element;
  readonly address: Address;
  /** Reads one element into every lane. */
  readonly splat: boolean;
  readonly count?: Value;
}

export interface Store {
  readonly kind: "store";
  readonly value: Value;
  readonly element: Element;
  readonly address: Address;
  readonly count?: Value;
}

/**
 * Sequentially consistent operations on an aligned integer. `add` and `compareExchange(expected, replacement)` give the
 * old value. `wait(expected)` may sleep while an `i32` holds that value, until a `notify`.
 */
export interface Atomic {
  readonly kind: "atomic";
  readonly action: "load" | "store" | "add" | "compareExchange" | "wait" | "notify";
  readonly address: Address;
  readonly operands: readonly Value[];
  readonly result?: Value;
}

/** Advice that changes no result: `pause` in a spin loop, or `prefetch` into a level of cache, of any address. */
export type Hint =
  { readonly kind: "pause" } | { readonly kind: "prefetch"; readonly address: Address; readonly level: 1 | 2 };

export interface If {
  readonly kind: "if";
  readonly condition: Value;
  readonly whenTrue: Block;
  readonly whenFalse: Block;
  readonly results: readonly Value[];
}

/**
 * Unless `enter` is false, runs the body, and again while `repeat` is true. The parameters start as `initial` and then
 * take what the body yields. The results are their last values. A back end for machine code keeps them all in registers, so a loop,
 * like an `if`, carries no more values than the target has of those.
 */
export interface Loop {
  readonly kind: "loop";
  readonly enter?: Value;
  readonly initial: readonly Value[];
  readonly parameters: readonly Value[];
  readonly body: Block;
  readonly repeat: Value;
  readonly results: readonly Value[];
}

export interface Call {
  readonly kind: "call";
  /** A function, or a word from `functionAddress`. */
  readonly callee: SsaFunction | Value;
  /** The callee is the address of a C function, which takes up to five words. */
  readonly isForeign?: boolean;
  readonly operands: readonly Value[];
  readonly result: Value;
}

export interface FunctionAddress {
  readonly kind: "functionAddress";
  readonly callee: SsaFunction;
  readonly result: Value;
}

export interface Return {
  readonly kind: "return";
  readonly value: Value;
}

/** What only a GPU does. */
export interface Intrinsic {
  readonly kind: "intrinsic";
  readonly operation: ShaderOperation;
  readonly operands: readonly Value[];
  readonly results: readonly Value[];
}

export type Instruction =
  Constant | Operation | Load | Store | Atomic | Hint | If | Loop | Call | FunctionAddress | Return | Intrinsic;

export interface Block {
  readonly instructions: readonly Instruction[];
  readonly yields: readonly Value[];
}

export interface SsaFunction {
  readonly isWide?: boolean;
  readonly name: string;
  readonly parameters: readonly Value[];
  /** Ends with a `return`. */
  readonly body: Block;
  /** How often each value is used, by id. */
  readonly useCounts: Uint32Array;
}

export interface Module {
  readonly functions: readonly SsaFunction[];
  /** The functions that the host calls. Each takes one parameter. */
  readonly exports: readonly SsaFunction[];
}

export const isFloat = (type: ScalarType): boolean => type === "f32" || type === "f64";

export function constantOf({ definition }: Value): number | bigint | undefined {
  return definition?.kind === "constant" ? definition.value : undefined;
}

const optional = (value: Value | undefined): Value[] => (value ? [value] : []);

/** The values that an instruction reads itself, which for control flow includes what its blocks yield. */
export function operandsOf(instruction: Instruction): readonly Value[] {
  switch (instruction.kind) {
    case "constant":
    case "pause":
    case "functionAddress":
      return [];
    case "operation":
    case "intrinsic":
      return instruction.operands;
    case "load":
      return instruction.count ? [instruction.address.base, instruction.count] : [instruction.address.base];
    case "store":
      return [instruction.address.base, instruction.value, ...optional(instruction.count)];
    case "atomic":
      return [instruction.address.base, ...instruction.operands];
    case "prefetch":
      return [instruction.address.base];
    case "if":
      return [instruction.condition, ...instruction.whenTrue.yields, ...instruction.whenFalse.yields];
    case "loop":
      return [...optional(instruction.enter), ...instruction.initial, ...instruction.body.yields, instruction.repeat];
    case "call":
      return "id" in instruction.callee ? [instruction.callee, ...instruction.operands] : instruction.operands;
    case "return":
      return [instruction.value];
  }
}

export function blocksOf(instruction: Instruction): readonly Block[] {
  if (instruction.kind === "loop") return [instruction.body];
  return instruction.kind === "if" ? [instruction.whenTrue, instruction.whenFalse] : [];
}

export function resultsOf(instruction: Instruction): readonly Value[] {
  if ("results" in instruction) return instruction.results;
  return "result" in instruction && instruction.result ? [instruction.result] : [];
}

export const returns = (block: Block): boolean => block.instructions.at(-1)?.kind === "return";
