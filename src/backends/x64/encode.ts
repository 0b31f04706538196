/** Turns assembly into bytes. */

import { invariant } from "../../error.ts";
import type { Assembler, Instruction, Label, Line, MachineCode, Memory, Register } from "../machine/assembly.ts";
import { ABSENT, type Template, templateOf } from "./template.ts";

/** Four bytes at `position` that must hold the distance from the end of their instruction to a label. */
interface Fixup {
  readonly position: number;
  readonly target: Label;
  end: number;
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
  const assembler = new X64Assembler();
  assembler.append(lines);
  return assembler.finish();
}

export class X64Assembler implements Assembler {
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
  const { operands } = instruction;
  const template = templateOf(instruction);
  const { form, regAt, rmAt, lastAt } = template;
  const reg = regAt === ABSENT ? (form.extension ?? 0) : (operands[regAt] as Register).number;
  const rm = rmAt === ABSENT ? undefined : (operands[rmAt] as Register | Memory);
  const base = rm === undefined ? 0 : rm.kind === "memory" ? rm.base : rm.number;
  const rmNumber = typeof base === "number" ? base : 0;
  if (template.prefix === "rex") legacyPrefix(template, reg, rmNumber, out);
  else vectorPrefix(template, instruction, reg, rmNumber, out);

  const { opcode } = form;
  if (opcode > 0xff) out.push(opcode >> 8);
  if (rm === undefined) out.push(opcode & 0xff);
  else if (template.rmInOpcode) out.push(opcode + (rmNumber & 7));
  else if (rm.kind !== "memory") out.push(opcode, 0xc0 | ((reg & 7) << 3) | (rmNumber & 7));
  else {
    out.push(opcode);
    // EVEX counts a short displacement in units of the operand's size.
    address(reg, rm, template.prefix === "evex" ? rm.bits >> 3 : 1, out, fixups);
  }

  if (lastAt === ABSENT) return;
  const last = operands[lastAt];
  if (last.kind === "immediate") little(last.value, form.operands[lastAt].bits >> 3, out);
  else if (last.kind === "label") relative(last, 0, out, fixups);
  else out.push((last as Register).number << 4);
}

function legacyPrefix({ form, wide, halfWord, lowByte }: Template, reg: number, rm: number, out: number[]): void {
  if (halfWord) out.push(0x66);
  if (form.prefix !== undefined) out.push(form.prefix);
  const rex = (wide ? 8 : 0) | ((reg >> 3) << 2) | (rm >> 3);
  if (rex !== 0 || lowByte) out.push(0x40 | rex);
  if (form.map > 0) out.push(0x0f);
}

function vectorPrefix(template: Template, instruction: Instruction, reg: number, rm: number, out: number[]): void {
  const { vvvvAt, length } = template;
  const { map } = template.form;
  const vvvv = vvvvAt === ABSENT ? 0 : (instruction.operands[vvvvAt] as Register).number;
  const w = template.wide ? 0x80 : 0;
  // Both prefixes store the high bits of register numbers inverted.
  const rxb = ((~reg & 8) << 4) | ((~rm & 24) << 2);
  const source = ((~vvvv & 15) << 3) | template.impliedPrefix;
  if (template.prefix === "evex") {
    const { masking } = instruction;
    const mask = masking === undefined ? 0 : masking === "zero" ? 0x81 : 1;
    out.push(0x62, rxb | (~reg & 16) | map, w | source | 4, mask | (length << 5) | ((~vvvv & 16) >> 1));
  } else if (map === 1 && w === 0 && rm < 8) {
    out.push(0xc5, (rxb & 0x80) | source | (length << 2));
  } else {
    out.push(0xc4, rxb | map, w | source | (length << 2));
  }
}

/** The ModRM byte of a memory operand, and what follows it. */
function address(reg: number, { base, displacement }: Memory, unit: number, out: number[], fixups: Fixup[]): void {
  const field = (reg & 7) << 3;
  if (typeof base !== "number") {
    out.push(field | 5);
    relative(base, displacement, out, fixups);
    return;
  }
  const short = displacement / unit;
  // rbp and r13 have no form without a displacement, and rsp and r12 have none without a SIB byte.
  const mode =
    displacement === 0 && (base & 7) !== 5 ? 0 : displacement % unit === 0 && short >= -128 && short < 128 ? 1 : 2;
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
    return;
  }
  const word = Number(value);
  if (count === 1) out.push(word & 0xff);
  else out.push(word & 0xff, (word >> 8) & 0xff, (word >> 16) & 0xff, word >>> 24);
}
