/** A module in the assembly language of SPIRV-Tools. */

import { type Id, type Instruction, type Module, type NumberType, numberTypeOf, type Operand } from "./module.ts";
import { stringWords } from "./serialize.ts";

export interface DisassemblyOptions {
  /** Calls ids after their debug names, types and constants, as `%f32_0_5`, where by default they are numbers. */
  readonly names?: boolean;
}

/** Opcodes start in this column, unless a result's name is too long for it. */
const INDENT = 15;

export function disassemble(module: Module, { names = false }: DisassemblyOptions = {}): string {
  const { version, generator, bound, instructions } = module;
  const named = names ? nameIds(instructions) : undefined;
  const id = (value: Id): string => `%${named?.get(value) ?? value}`;
  const lines = instructions.map(({ opcode, type, result, operands }) => {
    const target = result === undefined ? "" : `${id(result)} = `;
    const rest = operands.map((operand) => (operand.kind === "id" ? id(operand.value) : literal(operand)));
    return target.padStart(INDENT) + [opcode, ...(type === undefined ? [] : [id(type)]), ...rest].join(" ");
  });
  const header = [
    "; SPIR-V",
    `; Version: ${version.major}.${version.minor}`,
    `; Generator: ${generator >>> 16}; ${generator & 0xffff}`,
    `; Bound: ${bound}`,
  ];
  return `${header.concat(lines).join("\n")}\n`;
}

function literal(operand: Operand): string {
  switch (operand.kind) {
    case "id":
    case "word":
      return String(operand.value);
    case "string":
      return `"${operand.value.replace(/["\\]/g, "\\$&")}"`;
    case "bytes":
      // The assembler copies a word that is marked in this way.
      return stringWords(operand.value)
        .map((word) => `!0x${word.toString(16)}`)
        .join(" ");
    case "number":
      return operand.type.kind === "float" ? float(operand.type, operand.value) : String(operand.value);
    case "enumerant":
      return operand.enumeration === "Op" ? operand.value.slice("Op".length) : operand.value;
  }
}

const FRACTION_BITS: Readonly<Record<number, number>> = { 16: 10, 32: 23, 64: 52 };

/** Decimal where the assembler reads that exactly. In hexadecimal, an infinity or a NaN has the greatest exponent. */
function float({ width }: NumberType, bits: bigint): string {
  const fractionBits = FRACTION_BITS[width];
  const exponentBits = width - 1 - fractionBits;
  const bias = 2 ** (exponentBits - 1) - 1;
  const sign = bits >> BigInt(width - 1) ? "-" : "";
  const exponent = Number(BigInt.asUintN(exponentBits, bits >> BigInt(fractionBits))) - bias;
  const fraction = Number(BigInt.asUintN(fractionBits, bits)) / 2 ** fractionBits;

  if (exponent === -bias) {
    if (fraction === 0) return `${sign}0`;
    const shift = fraction.toString(2).indexOf("1") - 1;
    return `${sign}0x${(fraction * 2 ** shift).toString(16)}p${1 - bias - shift}`;
  }
  if (exponent > bias) return `${sign}0x${(1 + fraction).toString(16)}p+${exponent}`;
  const value = (1 + fraction) * 2 ** exponent;
  if (width !== 32) return `${sign}${value}`;
  // Nine digits tell any two float32 values apart, and most constants were written with no more than six.
  const short = Number(value.toPrecision(6));
  return `${sign}${Math.fround(short) === value ? short : Number(value.toPrecision(9))}`;
}

function nameIds(instructions: readonly Instruction[]): Map<Id, string> {
  const names = new Map<Id, string>();
  const taken = new Set<string>();
  const nameOf = (id: unknown): string => names.get(id as Id) ?? String(id);
  const suggest = (id: Id | undefined, wanted: string | undefined): void => {
    if (id === undefined || !wanted || names.has(id)) return;
    // A name must be one token, and must not pass for another id's number.
    let name = wanted
      .slice(0, MAX_NAME)
      .replace(/\W/g, "_")
      .replace(/^(?=\d)/, "_");
    while (taken.has(name)) name += `_${id}`;
    taken.add(name);
    names.set(id, name);
  };
  for (const instruction of instructions) {
    const [first, second] = instruction.operands;
    if (instruction.opcode === "OpName") suggest(first.value as Id, String(second.value));
    else suggest(instruction.result, describe(instruction, nameOf));
  }
  return names;
}

/** Names of types nest, and this keeps a deep one from growing without end. */
const MAX_NAME = 48;

function describe(instruction: Instruction, nameOf: (id: unknown) => string): string | undefined {
  const { opcode, type, operands } = instruction;
  const [first, second] = operands.map(({ value }) => value);
  const number = numberTypeOf(instruction);
  if (number) return `${{ unsigned: "u", signed: "i", float: "f" }[number.kind]}${number.width}`;
  switch (opcode) {
    case "OpTypeVoid":
      return "void";
    case "OpTypeBool":
      return "bool";
    case "OpTypeVector":
      return `${nameOf(first)}x${second}`;
    case "OpTypePointer":
      return `${first}_${nameOf(second)}`;
    case "OpConstant":
      return `${nameOf(type)}_${literal(operands[0]).replaceAll("-", "n")}`;
    case "OpConstantTrue":
      return "true";
    case "OpConstantFalse":
      return "false";
    default:
      return undefined;
  }
}
