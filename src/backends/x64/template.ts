/**
 * Chooses an instruction's form, and says which operand goes in which field. That depends only on the mnemonic and the
 * classes of the operands, of which a module has few combinations, so it is done once for each.
 */

import { invariant } from "../../error.ts";
import type { AssemblyOperand, Instruction } from "../machine/assembly.ts";
import { printInstruction } from "./assembly.ts";
import { type Form, formsOf, type Slot } from "./instructions.ts";

/** All of an encoding but the numbers of registers, displacements and immediates. */
export interface Template {
  readonly form: Form;
  readonly prefix: "rex" | "vex" | "evex";
  /** The positions of the operands in ModRM.reg, VEX.vvvv and ModRM.rm, and of the one that ends the instruction. */
  readonly regAt: number;
  readonly vvvvAt: number;
  readonly rmAt: number;
  readonly lastAt: number;
  /** The register at `rmAt` is added to the opcode instead. */
  readonly rmInOpcode: boolean;
  /** The W bit. */
  readonly wide: boolean;
  /** Works on 16 bits. */
  readonly halfWord: boolean;
  /** Names spl, bpl, sil or dil, which exist only with a REX prefix. */
  readonly lowByte: boolean;
  /** The codes that VEX and EVEX have for the vector's length and for the mandatory prefix. */
  readonly length: number;
  readonly impliedPrefix: number;
}

/** The position of a field that no operand fills. */
export const ABSENT = -1;

/** The prefixes that VEX and EVEX can stand for, by their code. */
const IMPLIED_PREFIXES: readonly (number | undefined)[] = [undefined, 0x66, 0xf3, 0xf2];

/** By mnemonic, and then by the classes of the operands. */
const templates = new Map<string, Map<number, Template>>();

export function templateOf(instruction: Instruction): Template {
  const { mnemonic, operands } = instruction;
  let classes = instruction.masking === undefined ? 1 : 2;
  for (let i = 0, count = operands.length; i < count; i++) classes = classes * CLASSES + classOf(operands[i]);
  const known = templates.get(mnemonic)?.get(classes);
  if (known !== undefined) return known;
  const template = chooseTemplate(instruction);
  templates.set(mnemonic, (templates.get(mnemonic) ?? new Map()).set(classes, template));
  return template;
}

const CLASSES = 64;

/** Operands of one class fit the same slots and need the same prefix. A width counts as its logarithm, from 3 to 9. */
function classOf(operand: AssemblyOperand): number {
  const { kind } = operand;
  if (kind === "label") return 0;
  if (kind === "immediate") {
    const { value } = operand;
    if (value >= -128 && value < 256) return value < 0 ? 1 : value < 128 ? 2 : 3;
    return value >= -(2 ** 31) && value < 2 ** 31 ? 4 : 5;
  }
  const width = 31 - Math.clz32(operand.bits);
  if (kind === "general") return width + (width === 3 && operand.number >= 4 ? 20 : 10);
  if (kind === "vector") return width + (operand.number >= 16 ? 40 : 30);
  return kind === "memory" ? width + 50 : 6;
}

function chooseTemplate(instruction: Instruction): Template {
  const { mnemonic, operands, masking } = instruction;
  const form = formsOf(mnemonic).find(
    ({ operands: slots }) => slots.length === operands.length && slots.every((slot, i) => fits(operands[i], slot)),
  );
  if (form === undefined) invariant(false, `no encoding for ${printInstruction(instruction)}`);
  const needsEvex =
    masking !== undefined ||
    // Of the instructions that name a mask register, only the moves have a VEX form.
    operands.some((x) => (x.kind === "vector" ? x.bits === 512 || x.number >= 16 : x.kind === "mask" && form.evex));
  if (needsEvex && !form.evex) invariant(false, `no EVEX form of ${printInstruction(instruction)}`);
  const prefix = form.evex && (needsEvex || !form.vex) ? "evex" : form.vex ? "vex" : "rex";

  const positionOf = (letters: string): number => form.operands.findIndex(({ letter }) => letters.includes(letter));
  const rmAt = positionOf("mo");
  const firstBits = form.width === "d64" ? 32 : bitsOf(operands[0]);
  const generalBits = bitsOf(operands.find(({ kind }) => kind === "general") ?? operands[rmAt]);
  return {
    form,
    prefix,
    regAt: positionOf("rx"),
    vvvvAt: positionOf("v"),
    rmAt,
    lastAt: positionOf("iujs"),
    rmInOpcode: positionOf("o") !== ABSENT,
    wide: form.width === "w1" || (prefix === "rex" ? firstBits === 64 : form.width === "wg" && generalBits === 64),
    halfWord: firstBits === 16,
    lowByte: operands.some((x) => x.kind === "general" && x.bits === 8 && x.number >= 4),
    length: operands.reduce((most, x) => (x.kind === "vector" ? Math.max(most, x.bits >> 8) : most), 0),
    impliedPrefix: IMPLIED_PREFIXES.indexOf(form.prefix),
  };
}

const bitsOf = (operand: AssemblyOperand | undefined): number => (operand && "bits" in operand ? operand.bits : 32);

function fits(operand: AssemblyOperand, { letter, bits }: Slot): boolean {
  switch (operand.kind) {
    case "vector":
      return letter === "s" || (bits === 0 && "xmv".includes(letter));
    case "general":
      return (bits === 0 || bits === operand.bits) && "rmov".includes(letter);
    case "mask":
      return bits === 0 && "xmv".includes(letter);
    case "memory":
      return letter === "m" && (bits === 0 || bits === operand.bits);
    case "immediate": {
      const { value } = operand;
      if (letter === "u") return value >= 0 && value < 256;
      const limit = bits === 8 ? 2 ** 7 : 2 ** 31;
      return letter === "i" && (bits === 64 || (value >= -limit && value < limit));
    }
    case "label":
      return letter === "j";
  }
}
