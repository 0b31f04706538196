/** Turns A64 assembly into bytes, and into text. */

import { invariant, present } from "../../error.ts";
import type {
  Assembler,
  AssemblyOperand,
  Immediate,
  Instruction,
  Label,
  Line,
  MachineCode,
  Memory,
  Register,
} from "../machine/assembly.ts";
import { CONDITIONS, FORMS, SP } from "./instructions.ts";

const PLACEHOLDER = /\b[RWXFSDQV][dnmab]\b|\{\w+\}/g;
const POSITIONS: Readonly<Record<string, number>> = { d: 0, n: 5, a: 10, m: 16 };

/** An immediate's bits in an instruction whose registers are `width` wide. */
const IMMEDIATES: Readonly<Record<string, (value: number, width: number) => number>> = {
  /** Twelve bits, or those shifted left by twelve. */
  "{twelve}": (value) => (value < 4096 ? value << 10 : (1 << 22) | ((value >> 12) << 10)),
  /** Sixteen bits, with above them which quarter of the register they are. */
  "{half}": (value) => value << 5,
  "{left}": (value, width) => ((width >> 6) << 22) | ((-value & (width - 1)) << 16) | ((width - 1 - value) << 10),
  "{right}": (value, width) => ((width >> 6) << 22) | (value << 16) | ((width - 1) << 10),
  "{lanesLeft}": (value) => (32 + value) << 16,
  "{lanesRight}": (value) => (64 - value) << 16,
  "{condition}": (code) => code << 12,
  "{inverse}": (code) => (code ^ 1) << 12,
  "{whether}": (code) => code,
};

/** A label's bits in an instruction, from where each of them is. */
const LABELS: Readonly<Record<string, (target: number, here: number) => number>> = {
  "{far}": (target, here) => signed((target - here) / 4, 26),
  "{near}": (target, here) => signed((target - here) / 4, 19) << 5,
  "{page}": (target, here) => {
    const pages = signed((target >> 12) - (here >> 12), 21);
    return ((pages & 3) << 29) | ((pages >> 2) << 5);
  },
  "{low}": (target) => (target & 0xfff) << 10,
  "{lowQuad}": (target) => ((target & 0xfff) >> 4) << 10,
};

function signed(value: number, bits: number): number {
  invariant(value >= -(2 ** (bits - 1)) && value < 2 ** (bits - 1), "a branch does not reach");
  return value & (2 ** bits - 1);
}

export const fitsTwelve = (value: number | bigint): boolean =>
  value >= 0 && (value < 4096 || (value < 2 ** 24 && Number(value) % 4096 === 0));

const isScaled = ({ displacement, bits }: Memory): boolean =>
  displacement % (bits / 8) === 0 && displacement / (bits / 8) < 4096;

/** Whether one load or store can hold an offset: as a multiple of its size, or else as a few bytes. */
export const reaches = (address: Memory): boolean => isScaled(address) || address.displacement < 256;

const placeholders = new Map<string, readonly string[]>();

export function placeholdersOf(mnemonic: string): readonly string[] {
  if (!placeholders.has(mnemonic))
    placeholders.set(mnemonic, present(FORMS[mnemonic], `form ${mnemonic}`)[0].match(PLACEHOLDER) ?? []);
  return placeholders.get(mnemonic) as readonly string[];
}

export class Arm64Assembler implements Assembler {
  private readonly words: number[] = [];
  private readonly offsets: Map<Label, number> = new Map();
  private readonly fixups: { readonly word: number; readonly placeholder: string; readonly target: Label }[] = [];

  append(lines: readonly Line[]): void {
    const { words } = this;
    for (const line of lines) {
      if (line.kind === "instruction") words.push(this.encode(line));
      else if (line.kind === "label") this.offsets.set(line, 4 * words.length);
      else if (line.kind === "data") words.push(...new Uint32Array(line.bytes.slice().buffer));
      else while ((4 * words.length) % line.bytes !== 0) words.push(FORMS.nop[1]);
    }
  }

  finish(): MachineCode {
    const words = Uint32Array.from(this.words);
    for (const { word, placeholder, target } of this.fixups) {
      words[word] |= LABELS[placeholder](present(this.offsets.get(target), `label ${target.name}`), 4 * word);
    }
    return { bytes: new Uint8Array(words.buffer), offsets: this.offsets };
  }

  private encode({ mnemonic, operands }: Instruction): number {
    const names = placeholdersOf(mnemonic);
    let [word, generalBits, floatBits] = [FORMS[mnemonic][1], 0, 0];
    for (let i = 0; i < names.length; i++) {
      const [name, operand] = [names[i], operands[i]];
      if (operand.kind === "label") this.fixups.push({ word: this.words.length, placeholder: name, target: operand });
      else if (operand.kind === "immediate") word |= IMMEDIATES[name](Number(operand.value), generalBits);
      else if (operand.kind === "memory") {
        const { base, displacement, bits } = operand;
        word =
          (isScaled(operand)
            ? word | ((displacement / (bits / 8)) << 10)
            : (word & ~(1 << 24)) | (displacement << 12)) |
          ((base as number) << 5);
      } else {
        word |= name === "Vb" ? operand.number * 0x10020 : operand.number << POSITIONS[name[1]];
        if (name[0] === "R") generalBits ||= operand.bits;
        if (name[0] === "F") floatBits ||= operand.bits;
      }
    }
    return word | (generalBits === 64 ? 1 << 31 : 0) | (floatBits === 64 ? 1 << 22 : 0);
  }
}

/** In the syntax of the GNU assembler. */
export function printInstruction({ mnemonic, operands }: Instruction): string {
  let next = 0;
  const text = FORMS[mnemonic][0].replace(PLACEHOLDER, (name) => printOperand(name, operands[next++]));
  const isUnscaled = operands.some((operand) => operand.kind === "memory" && !isScaled(operand));
  return isUnscaled ? text.replace(/^(ld|st|prf)/, "$1u") : text;
}

const generalName = (number: number, bits: number): string =>
  number === SP ? "sp" : `${bits === 64 ? "x" : "w"}${number}`;

function printOperand(name: string, operand: AssemblyOperand): string {
  if (operand.kind === "label") return `${name.startsWith("{low") ? ":lo12:" : ""}${operand.name}`;
  if (operand.kind === "memory")
    return `[${generalName(operand.base as number, 64)}${operand.displacement ? `, #${operand.displacement}` : ""}]`;
  return operand.kind === "immediate" ? printImmediate(name, operand) : printRegister(name, operand);
}

function printImmediate(name: string, operand: Immediate): string {
  const value = Number(operand.value);
  if (name === "{half}") return `#${value & 0xffff}, lsl #${16 * (value >> 16)}`;
  return ["{condition}", "{inverse}", "{whether}"].includes(name) ? CONDITIONS[value] : `#${value}`;
}

function printRegister([kind]: string, { number, bits }: Register): string {
  if ("RWX".includes(kind)) return generalName(number, kind === "R" ? bits : kind === "X" ? 64 : 32);
  return `${kind === "F" ? (bits === 64 ? "d" : "s") : kind.toLowerCase()}${number}`;
}
