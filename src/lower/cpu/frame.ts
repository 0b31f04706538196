/** Reading and writing the words of a frame, and of the records that are laid out like one. */

import { WORD_BYTES } from "../../image/frame.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Address, Value } from "../../ssa/ssa.ts";

export const field = (base: Value, word: number): Address => ({ base, offset: word * WORD_BYTES });

export const readWord = (b: SsaBuilder, base: Value, word: number): Value => b.load(b.target.word, field(base, word));

export function writeWord(b: SsaBuilder, base: Value, word: number, value: Value | number): void {
  b.store(b.target.word, field(base, word), b.word(value));
}
