/** A SPIR-V binary, in either byte order, as a module. */

import { TensorkilnError } from "../../error.ts";
import { structuralFault } from "./completeness.ts";
import { CORE } from "./grammar.ts";
import {
  type Definitions,
  HEADER_WORDS,
  type Id,
  type Instruction,
  MAGIC,
  type Module,
  type NumberType,
  type Operand,
  wrap,
} from "./module.ts";
import { type OperandSource, readOperands } from "./operands.ts";
import { REVISION } from "./tables.ts";

/** Compilers copy a source file into these as it is, and cut a long one even within a character. */
const SOURCE_TEXT: ReadonlySet<string> = new Set(["OpSource", "OpSourceContinued", "OpString"]);

const UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

function corrupt(problem: string): never {
  throw new TensorkilnError("model", `parse: the SPIR-V module is truncated or corrupt: ${problem}`);
}

export function parse(binary: ArrayBufferView | ArrayBuffer): Module {
  const words = wordsOf(binary);
  const [, version, generator, bound, schema] = words;
  const [major, minor] = [version >>> 16, (version >>> 8) & 0xff];
  if (major !== 1 || (version & 0xff) !== 0) corrupt(`its version is 0x${version.toString(16)}`);
  if (schema !== 0) corrupt(`the last word of its header is ${schema}, not 0`);

  const instructions: Instruction[] = [];
  const definitions = new Map<Id, Instruction>();
  for (let start = HEADER_WORDS; start < words.length; start += words[start] >>> 16) {
    const instruction = new InstructionReader(words, start).read(definitions);
    instructions.push(instruction);
    if (instruction.result !== undefined) definitions.set(instruction.result, instruction);
  }
  const module = { version: { major, minor }, generator, bound, instructions };
  const fault = structuralFault(module);
  return fault === undefined ? module : corrupt(fault);
}

function wordsOf(binary: ArrayBufferView | ArrayBuffer): Uint32Array {
  if (!ArrayBuffer.isView(binary) && !(binary instanceof ArrayBuffer))
    throw new TensorkilnError("argument", "parse: expected the module's bytes, as a typed array or an ArrayBuffer");
  const view = ArrayBuffer.isView(binary)
    ? new DataView(binary.buffer, binary.byteOffset, binary.byteLength)
    : new DataView(binary);
  const bytes = view.byteLength;
  if (bytes < 4) corrupt(`it has only ${bytes} bytes`);
  const littleEndian = view.getUint32(0, true) === MAGIC;
  if (view.getUint32(0, littleEndian) !== MAGIC)
    throw new TensorkilnError("model", "parse: this is no SPIR-V binary: it does not start with the magic number");
  if (bytes < 4 * HEADER_WORDS) corrupt(`it ends within its header, after ${bytes} bytes`);
  if (bytes % 4 !== 0) corrupt(`it ends within a word, after ${bytes} bytes`);
  return new Uint32Array(bytes / 4).map((_, i) => view.getUint32(4 * i, littleEndian));
}

class InstructionReader implements OperandSource {
  private readonly words: Uint32Array;
  private readonly start: number;
  private readonly end: number;
  private position: number;
  private opcode = "the instruction";

  constructor(words: Uint32Array, start: number) {
    this.words = words;
    this.start = start;
    this.end = start + (words[start] >>> 16);
    this.position = start + 1;
  }

  read(definitions: Definitions): Instruction {
    const { words, start, end } = this;
    const code = words[start] & 0xffff;
    const [entry] = CORE.decode(code) ?? this.fail(`${code} is no opcode in ${REVISION}`);
    this.opcode = entry.name;
    if (end === start) this.fail("its length is 0");
    if (end > words.length) this.fail(`it has ${end - start} words, but only ${words.length - start} are left`);
    const type = entry.hasType ? this.word() : undefined;
    const result = entry.hasResult ? this.word() : undefined;
    return { opcode: entry.name, type, result, operands: readOperands(entry, type, this, definitions) };
  }

  more(): boolean {
    return this.position < this.end;
  }

  word(): number {
    if (!this.more()) this.fail("it ends before its operands do");
    return this.words[this.position++];
  }

  string(): Operand {
    const bytes: number[] = [];
    // A string fills each word from its low byte up, and ends in the first word whose high byte is 0.
    for (let word = -1; word >>> 24 !== 0; ) {
      word = this.word();
      bytes.push(word & 0xff, (word >>> 8) & 0xff, (word >>> 16) & 0xff, word >>> 24);
    }
    if (bytes.splice(bytes.indexOf(0)).some((byte) => byte !== 0)) this.fail("a string goes on after its end");
    const value = Uint8Array.from(bytes);
    try {
      return { kind: "string", value: UTF8.decode(value) };
    } catch {
      return SOURCE_TEXT.has(this.opcode) ? { kind: "bytes", value } : this.fail("a string is not UTF-8");
    }
  }

  number(type: NumberType): bigint {
    const wide = type.width > 32;
    const bits = BigInt(this.word()) | (wide ? BigInt(this.word()) << 32n : 0n);
    const value = wrap(type, bits);
    if (BigInt.asUintN(wide ? 64 : 32, value) !== bits) this.fail(`its literal does not fit ${type.width} bits`);
    return value;
  }

  enumerant(): number {
    return this.word();
  }

  fail(problem: string): never {
    corrupt(`${this.opcode} at byte ${4 * this.start}: ${problem}`);
  }
}
