/** Turns assembly into bytes. */

import { invariant, present } from "../../error.ts";
import {
  type Instruction,
  type Label,
  type Line,
  type Memory,
  type Operand,
  printLine,
  type Register,
} from "./assembly.ts";
import { type Form, formsOf } from "./instructions.ts";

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
  reg: number;
  vvvv: number;
  rm?: Register | Memory;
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

export function assemble(lines: readonly Line[]): MachineCode {
  const out: number[] = [];
  const offsets = new Map<Label, number>();
  const fixups: Fixup[] = [];
  for (const line of lines) {
    if (line.kind === "label") {
      offsets.set(line, out.length);
    } else if (line.kind === "data") {
      out.push(...line.bytes);
    } else if (line.kind === "align") {
      while (out.length % line.bytes !== 0) out.push(...NOPS[Math.min(8, line.bytes - (out.length % line.bytes))]);
    } else {
      const known = fixups.length;
      encode(line, out, fixups);
      if (fixups.length > known) fixups[known].end = out.length;
    }
  }
  const bytes = Uint8Array.from(out);
  const view = new DataView(bytes.buffer);
  for (const { position, target, end } of fixups) {
    const distance = present(offsets.get(target), `label ${target.name}`) - end;
    view.setInt32(position, view.getInt32(position, true) + distance, true);
  }
  return { bytes, offsets };
}

function encode(instruction: Instruction, out: number[], fixups: Fixup[]): void {
  const { mnemonic, operands, masking } = instruction;
  const form = formsOf(mnemonic).find(
    (candidate) =>
      candidate.operands.length === operands.length && candidate.operands.every((slot, i) => fits(operands[i], slot)),
  );
  if (!form) invariant(false, `no encoding for ${printLine(instruction)}`);
  const fields = sortOperands(form, operands);
  const { flags } = form;

  const evex = flags.has("evex") && (fields.extended || masking !== undefined || !flags.has("vex"));
  if (!evex && (fields.extended || masking)) invariant(false, `no EVEX form of ${printLine(instruction)}`);
  if (evex || flags.has("vex")) vectorPrefix(form, fields, evex, instruction, out);
  else legacyPrefix(form, fields, operands[0], out);

  if (form.opcode > 0xff) out.push(form.opcode >> 8);
  if (form.operands[0] === "o") out.push(form.opcode + (rmNumber(fields) & 7));
  else out.push(form.opcode & 0xff);
  // EVEX counts a short displacement in units of the operand's size.
  if (fields.rm && form.operands[0] !== "o") modRm(fields.reg, fields.rm, evex ? fields.rm.bits / 8 : 1, out, fixups);

  for (const [i, slot] of form.operands.entries()) {
    const operand = operands[i];
    if (operand.kind === "immediate") little(operand.value, Number(slot.slice(1)) / 8, out);
    else if (operand.kind === "label") relative(operand, 0, out, fixups);
    else if (slot === "s" && operand.kind === "vector") out.push(operand.number << 4);
  }
}

function fits(operand: Operand, slot: string): boolean {
  switch (operand.kind) {
    case "label":
      return slot === "j";
    case "immediate": {
      if (slot === "u8") return operand.value >= 0 && operand.value < 256;
      const limit = slot === "i8" ? 2 ** 7 : slot === "i32" ? 2 ** 31 : 0;
      return slot === "i64" || (operand.value >= -limit && operand.value < limit);
    }
    case "memory":
      return slot === "m" || slot === `m${operand.bits}`;
    case "general":
      return slot === "r" || slot === "m" || slot === "v" || slot === "o" || slot === `m${operand.bits}`;
    default:
      return slot === "x" || slot === "m" || slot === "v" || slot === "s";
  }
}

function sortOperands(form: Form, operands: readonly Operand[]): Fields {
  const fields: Fields = {
    reg: form.extension ?? 0,
    vvvv: 0,
    rm: undefined,
    vectorBits: 0,
    generalBits: 0,
    extended: false,
    lowByte: false,
  };
  for (const [i, operand] of operands.entries()) {
    if (operand.kind === "immediate" || operand.kind === "label") continue;
    const slot = form.operands[i][0];
    if (slot === "m" || slot === "o") fields.rm = operand;
    if (operand.kind === "memory") continue;
    if (slot === "r" || slot === "x") fields.reg = operand.number;
    if (slot === "v") fields.vvvv = operand.number;
    if (operand.kind === "general") {
      fields.generalBits ||= operand.bits;
      fields.lowByte ||= operand.bits === 8 && operand.number >= 4;
    } else if (operand.kind === "vector") {
      fields.vectorBits = Math.max(fields.vectorBits, operand.bits);
      fields.extended ||= operand.bits === 512 || operand.number >= 16;
    } else {
      // Of the instructions that name a mask register, only the moves have a VEX form.
      fields.extended ||= form.flags.has("evex");
    }
  }
  return fields;
}

function rmNumber({ rm }: Fields): number {
  if (rm?.kind !== "memory") return rm?.number ?? 0;
  return typeof rm.base === "number" ? rm.base : 0;
}

function legacyPrefix(form: Form, fields: Fields, first: Operand | undefined, out: number[]): void {
  const bits = first && "bits" in first && !form.flags.has("d64") ? first.bits : 32;
  if (bits === 16) out.push(0x66);
  if (form.prefix !== undefined) out.push(form.prefix);
  const wide = bits === 64 || form.flags.has("w1");
  const rex = (Number(wide) << 3) | ((fields.reg >> 3) << 2) | (rmNumber(fields) >> 3);
  if (rex !== 0 || fields.lowByte) out.push(0x40 | rex);
  if (form.map > 0) out.push(0x0f);
}

function vectorPrefix(form: Form, fields: Fields, evex: boolean, { masking }: Instruction, out: number[]): void {
  const { reg, vvvv, vectorBits, generalBits } = fields;
  const rm = rmNumber(fields);
  const w = Number(form.flags.has("w1") || (form.flags.has("wg") && generalBits === 64));
  const pp = [undefined, 0x66, 0xf3, 0xf2].indexOf(form.prefix);
  const length = vectorBits === 512 ? 2 : Number(vectorBits === 256);
  // Both prefixes store the high bits of register numbers inverted.
  const inverted = (number: number, bit: number): number => (~number >> bit) & 1;
  const rxb = (inverted(reg, 3) << 7) | (inverted(rm, 4) << 6) | (inverted(rm, 3) << 5);
  const source = (~vvvv & 15) << 3;
  if (evex) {
    const mask = (Number(masking === "zero") << 7) | Number(masking !== undefined);
    out.push(0x62, rxb | (inverted(reg, 4) << 4) | form.map, (w << 7) | source | 4 | pp);
    out.push(mask | (length << 5) | (inverted(vvvv, 4) << 3));
  } else if (form.map === 1 && w === 0 && rm < 8) {
    out.push(0xc5, (rxb & 0x80) | source | (length << 2) | pp);
  } else {
    out.push(0xc4, rxb | form.map, (w << 7) | source | (length << 2) | pp);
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
    for (let i = 0; i < count; i++) out.push((Number(value) >> (8 * i)) & 0xff);
  }
}
