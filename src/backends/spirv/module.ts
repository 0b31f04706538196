/** A SPIR-V module as plain data. */

export type Id = number;

export interface NumberType {
  readonly kind: "unsigned" | "signed" | "float";
  readonly width: number;
}

export type Operand =
  | { readonly kind: "id"; readonly value: Id }
  /** A literal of 32 bits. */
  | { readonly kind: "word"; readonly value: number }
  | { readonly kind: "string"; readonly value: string }
  /** Source text that is not UTF-8, without its final zero. */
  | { readonly kind: "bytes"; readonly value: Uint8Array }
  /** The literal of a constant or a case. A float is given by its bits, so that every NaN keeps its own. */
  | { readonly kind: "number"; readonly type: NumberType; readonly value: bigint }
  /**
   * A name such as `Shader` in `Capability`, or `Volatile|Aligned` in the mask `MemoryAccess`. Instruction sets are
   * enumerations too: `Op` is the core, and an extended set goes by the name that imports it.
   */
  | { readonly kind: "enumerant"; readonly enumeration: string; readonly value: string };

export interface Instruction {
  /** As in the specification: `OpLoad`. */
  readonly opcode: string;
  readonly type?: Id;
  readonly result?: Id;
  readonly operands: readonly Operand[];
}

export interface Version {
  readonly major: number;
  readonly minor: number;
}

export interface Module {
  readonly version: Version;
  /** The registered number of the tool that made it, above 16 bits of that tool's version. */
  readonly generator: number;
  /** Every id is below this. */
  readonly bound: number;
  readonly instructions: readonly Instruction[];
}

export const MAGIC = 0x07230203;
export const HEADER_WORDS = 5;

/** The instruction that gives each id. */
export type Definitions = ReadonlyMap<Id, Instruction>;

export function numberTypeOf(type: Instruction | undefined): NumberType | undefined {
  if (type?.opcode !== "OpTypeInt" && type?.opcode !== "OpTypeFloat") return undefined;
  const [width, signed] = type.operands.map(({ value }) => Number(value));
  return { kind: type.opcode === "OpTypeFloat" ? "float" : signed ? "signed" : "unsigned", width };
}

/** The instruction that declares a value's type. */
export function typeOf(definitions: Definitions, id: Id): Instruction | undefined {
  const type = definitions.get(id)?.type;
  return type === undefined ? undefined : definitions.get(type);
}

/** The low bits of a literal, as its type reads them. */
export const wrap = ({ kind, width }: NumberType, bits: bigint): bigint =>
  kind === "signed" ? BigInt.asIntN(width, bits) : BigInt.asUintN(width, bits);
