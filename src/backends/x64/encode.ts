/** Turns assembly into bytes. */

import { invariant } from "../../error.ts";
import {
  type Instruction,
  type Label,
  type Line,
  type Masking,
  type Memory,
  type Operand,
  printLine,
  type Register,
} from "./assembly.ts";
import { type Form, formsOf, type Slot } from "./instructions.ts";

export interface MachineCode {
  readonly bytes: Uint8Array;
  readonly offsets: ReadonlyMap<Label, number>;
}

/** Four bytes at `position` that must hold the distance from the end of their instruction to a label. */
interface Fixup {
  readonly position: number;
  readonly target: Label;
  end: number;
}

/** An instruction's operands, sorted into the fields of its encoding. */
interface Fields {
  readonly form: Form;
  reg: number;
  vvvv: number;
  rm: Register | Memory | undefined;
  /** The number of that register, or of that memory's base. */
  rmNumber: number;
  /** The widest vector register, and the first general operand, in bits. */
  vectorBits: number;
  generalBits: number;
  /** Needs EVEX. */
  extended: boolean;
  /** Names spl, bpl, sil or dil, which exist only with a REX prefix. */
  lowByte: boolean;
}

/** The recommended multi-byte no-ops, by length. */
const NOPS: readonly (readonly number[])[] = [
  [],
  [0x90],
  [0x66, 0x90],
  [0x0f, 0x1f, 0],
  [0x0f, 0x1f, 0x40, 0],
  [0x0f, 0x1f, 0x44, 0, 0],
  [0x66, 0x0f, 0x1f, 0x44, 0, 0],
  [0x0f, 0x1f, 0x80, 0, 0, 0, 0],
  [0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];

/** The prefixes that VEX and EVEX can stand for, by their code. */
const IMPLIED_PREFIXES: readonly (number | undefined)[] = [undefined, 0x66, 0xf3, 0xf2];

export function assemble(lines: readonly Line[]): MachineCode {
  const assembler = new Assembler();
  assembler.append(lines);
  return assembler.finish();
}

export class Assembler {
  private readonly out: number[] = [];
  private readonly offsets: Map<Label, number> = new Map();
  private readonly fixups: Fixup[] = [];

  append(lines: readonly Line[]): void {
    const { out, fixups } = this;
    for (let i = 0; i < lines.length; i++) {
      const line = lines[i];
      if (line.kind === "instruction") {
        const known = fixups.length;
        encode(line, out, fixups);
        if (fixups.length > known) fixups[known].end = out.length;
      } else if (line.kind === "label") {
        this.offsets.set(line, out.length);
      } else if (line.kind === "data") {
        out.push(...line.bytes);
      } else {
        while (out.length % line.bytes !== 0) out.push(...NOPS[Math.min(8, line.bytes - (out.length % line.bytes))]);
      }
    }
  }

  finish(): MachineCode {
    const bytes = new Uint8Array(this.out);
    const view = new DataView(bytes.buffer);
    for (const { position, target, end } of this.fixups) {
      const offset = this.offsets.get(target);
      if (offset === undefined) invariant(false, `missing label ${target.name}`);
      view.setInt32(position, view.getInt32(position, true) + offset - end, true);
    }
    return { bytes, offsets: this.offsets };
  }
}

function encode(instruction: Instruction, out: number[], fixups: Fixup[]): void {
  const { operands, masking } = instruction;
  const fields = chooseForm(instruction);
  const { form, rm } = fields;
  const { opcode, vex, operands: slots } = form;

  const needsEvex = fields.extended || masking !== undefined;
  if (needsEvex && !form.evex) invariant(false, `no EVEX form of ${printLine(instruction)}`);
  const evex = needsEvex || (!vex && form.evex);
  if (evex || vex) vectorPrefix(fields, evex, masking, out);
  else legacyPrefix(fields, operands[0], out);

  if (opcode > 0xff) out.push(opcode >> 8);
  const inOpcode = rm !== undefined && slots[0].letter === "o";
  out.push(inOpcode ? opcode + (fields.rmNumber & 7) : opcode & 0xff);
  // EVEX counts a short displacement in units of the operand's size.
  if (rm !== undefined && !inOpcode) modRm(fields.reg, rm, evex ? rm.bits >> 3 : 1, out, fixups);

  if (slots.length === 0) return;
  const last = operands[slots.length - 1];
  const { letter, bits } = slots[slots.length - 1];
  if (last.kind === "immediate") little(last.value, bits >> 3, out);
  else if (last.kind === "label") relative(last, 0, out, fixups);
  else if (letter === "s" && last.kind === "vector") out.push(last.number << 4);
}

function chooseForm(instruction: Instruction): Fields {
  const forms = formsOf(instruction.mnemonic);
  for (let i = 0; i < forms.length; i++) {
    const fields = sortOperands(forms[i], instruction.operands);
    if (fields !== undefined) return fields;
  }
  invariant(false, `no encoding for ${printLine(instruction)}`);
}

/** Undefined if the operands do not fit the form. */
function sortOperands(form: Form, operands: readonly Operand[]): Fields | undefined {
  const slots = form.operands;
  if (slots.length !== operands.length) return undefined;
  const fields: Fields = {
    form,
    reg: form.extension ?? 0,
    vvvv: 0,
    rm: undefined,
    rmNumber: 0,
    vectorBits: 0,
    generalBits: 0,
    extended: false,
    lowByte: false,
  };
  for (let i = 0; i < slots.length; i++) if (!place(operands[i], slots[i], fields)) return undefined;
  return fields;
}

/** Puts an operand in its field, and says whether it fits there. */
function place(operand: Operand, { letter, bits }: Slot, fields: Fields): boolean {
  switch (operand.kind) {
    case "vector":
      if (operand.bits > fields.vectorBits) fields.vectorBits = operand.bits;
      fields.extended ||= operand.bits === 512 || operand.number >= 16;
      return letter === "s" || (bits === 0 && placeRegister(operand, letter, "x", fields));
    case "general":
      fields.generalBits ||= operand.bits;
      fields.lowByte ||= operand.bits === 8 && operand.number >= 4;
      return (
        (bits === 0 || bits === operand.bits) && placeRegister(operand, letter === "o" ? "m" : letter, "r", fields)
      );
    case "memory":
      fields.rm = operand;
      if (typeof operand.base === "number") fields.rmNumber = operand.base;
      return letter === "m" && (bits === 0 || bits === operand.bits);
    case "immediate": {
      const { value } = operand;
      if (letter === "u") return value >= 0 && value < 256;
      const limit = bits === 8 ? 2 ** 7 : 2 ** 31;
      return letter === "i" && (bits === 64 || (value >= -limit && value < limit));
    }
    case "mask":
      // Of the instructions that name a mask register, only the moves have a VEX form.
      fields.extended ||= fields.form.evex;
      return bits === 0 && placeRegister(operand, letter, "x", fields);
    case "label":
      return letter === "j";
  }
}

/** `own` is the letter that puts a register of this kind in ModRM.reg. */
function placeRegister(register: Register, letter: string, own: "r" | "x", fields: Fields): boolean {
  if (letter === own) {
    fields.reg = register.number;
  } else if (letter === "m") {
    fields.rm = register;
    fields.rmNumber = register.number;
  } else {
    fields.vvvv = register.number;
    return letter === "v";
  }
  return true;
}

function legacyPrefix({ form, reg, rmNumber, lowByte }: Fields, first: Operand | undefined, out: number[]): void {
  const bits = first !== undefined && "bits" in first && form.width !== "d64" ? first.bits : 32;
  if (bits === 16) out.push(0x66);
  if (form.prefix !== undefined) out.push(form.prefix);
  const rex = (bits === 64 || form.width === "w1" ? 8 : 0) | ((reg >> 3) << 2) | (rmNumber >> 3);
  if (rex !== 0 || lowByte) out.push(0x40 | rex);
  if (form.map > 0) out.push(0x0f);
}

function vectorPrefix(fields: Fields, evex: boolean, masking: Masking | undefined, out: number[]): void {
  const { reg, vvvv, rmNumber: rm, vectorBits } = fields;
  const { width, prefix, map } = fields.form;
  const w = width === "w1" || (width === "wg" && (fields.generalBits || fields.rm?.bits) === 64) ? 0x80 : 0;
  const length = vectorBits >> 8;
  // Both prefixes store the high bits of register numbers inverted.
  const rxb = ((~reg & 8) << 4) | ((~rm & 24) << 2);
  const source = ((~vvvv & 15) << 3) | IMPLIED_PREFIXES.indexOf(prefix);
  if (evex) {
    const mask = masking === undefined ? 0 : masking === "zero" ? 0x81 : 1;
    out.push(0x62, rxb | (~reg & 16) | map, w | source | 4, mask | (length << 5) | ((~vvvv & 16) >> 1));
  } else if (map === 1 && w === 0 && rm < 8) {
    out.push(0xc5, (rxb & 0x80) | source | (length << 2));
  } else {
    out.push(0xc4, rxb | map, w | source | (length << 2));
  }
}

function modRm(reg: number, rm: Register | Memory, unit: number, out: number[], fixups: Fixup[]): void {
  const field = (reg & 7) << 3;
  if (rm.kind !== "memory") {
    out.push(0xc0 | field | (rm.number & 7));
    return;
  }
  const { base, displacement } = rm;
  if (typeof base !== "number") {
    out.push(field | 5);
    relative(base, displacement, out, fixups);
    return;
  }
  const short = displacement / unit;
  // rbp and r13 have no form without a displacement, and rsp and r12 have none without a SIB byte.
  const mode =
    displacement === 0 && (base & 7) !== 5 ? 0 : Number.isInteger(short) && short >= -128 && short < 128 ? 1 : 2;
  out.push((mode << 6) | field | (base & 7));
  if ((base & 7) === 4) out.push(0x24);
  if (mode === 1) out.push(short & 0xff);
  if (mode === 2) little(displacement, 4, out);
}

function relative(target: Label, addend: number, out: number[], fixups: Fixup[]): void {
  fixups.push({ position: out.length, target, end: 0 });
  little(addend, 4, out);
}

function little(value: number | bigint, count: number, out: number[]): void {
  if (count === 8) {
    for (const shift of [0n, 32n]) little(Number(BigInt.asIntN(32, BigInt(value) >> shift)), 4, out);
  } else {
    for (let i = 0, rest = Number(value); i < count; i++, rest >>= 8) out.push(rest & 0xff);
  }
}
