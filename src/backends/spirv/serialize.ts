/** A module as a little-endian binary. */

import { TensorkilnError } from "../../error.ts";
import { CORE, enumerationNamed } from "./grammar.ts";
import { type Instruction, MAGIC, type Module, type Operand } from "./module.ts";

/** An instruction's length has 16 bits. */
const MAX_WORDS = 0xffff;

const UTF8 = new TextEncoder();

export function serialize({ version, generator, bound, instructions }: Module): Uint8Array {
  const words = [MAGIC, (version.major << 16) | (version.minor << 8), generator, bound, 0];
  for (const instruction of instructions) append(words, instruction);
  const view = new DataView(new ArrayBuffer(4 * words.length));
  for (let i = 0; i < words.length; i++) view.setUint32(4 * i, words[i], true);
  return new Uint8Array(view.buffer);
}

function append(words: number[], { opcode, type, result, operands }: Instruction): void {
  const fail = (problem: string): never => {
    throw new TensorkilnError("argument", `serialize: ${opcode}: ${problem}`);
  };
  const start = words.length;
  words.push(CORE.encode(opcode) ?? fail("there is no such instruction"));
  if (type !== undefined) words.push(type);
  if (result !== undefined) words.push(result);
  for (const operand of operands) for (const word of operandWords(operand, fail)) words.push(word);

  const length = words.length - start;
  for (let i = start; i < words.length; i++) if (words[i] !== words[i] >>> 0) fail(`${words[i]} does not fit a word`);
  if (length > MAX_WORDS) fail(`it needs ${length} words, and an instruction has at most ${MAX_WORDS}`);
  words[start] |= length << 16;
}

function operandWords(operand: Operand, fail: (problem: string) => never): number[] {
  switch (operand.kind) {
    case "id":
    case "word":
      return [operand.value];
    case "string":
    case "bytes": {
      const bytes = operand.kind === "string" ? UTF8.encode(operand.value) : operand.value;
      return bytes.includes(0) ? fail("a string cannot hold a zero") : stringWords(bytes);
    }
    case "number": {
      const halves = operand.type.width > 32 ? [operand.value, operand.value >> 32n] : [operand.value];
      return halves.map((half) => Number(BigInt.asUintN(32, half)));
    }
    case "enumerant": {
      const { enumeration, value } = operand;
      return [enumerationNamed(enumeration)?.encode(value) ?? fail(`${value} is no ${enumeration}`)];
    }
  }
}

/** With the final zero and the padding. */
export function stringWords(bytes: Uint8Array): number[] {
  const words = new Array<number>((bytes.length >> 2) + 1).fill(0);
  for (let i = 0; i < bytes.length; i++) words[i >> 2] += bytes[i] * 256 ** (i & 3);
  return words;
}
