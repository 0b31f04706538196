/** Elements of every dtype in memory that has only 32-bit words. Narrow ones are packed, low bits first. */

import { bytesOf, type DType, kindOf } from "../../graph/dtype.ts";
import { QUAD } from "../../kernel/tiling.ts";
import type { SsaBuilder, ValueOrLiteral } from "../../ssa/builder.ts";
import type { Memory, Update } from "../../ssa/shader.ts";
import type { ScalarType, Value } from "../../ssa/ssa.ts";
import { fromMemory, registerType, toMemory } from "../numbers.ts";

export const wordsIn = (type: ScalarType): number => (type === "i64" || type === "f64" ? 2 : 1);

/** The bits of a register. */
export function toWords(b: SsaBuilder, x: Value): Value[] {
  if (wordsIn(x.type) === 1) return [x.type === "bool" ? toMemory(b, x, "bool") : b.bitcast(x, "i32")];
  const bits = b.bitcast(x, "i64");
  return [b.convert(bits, "i32"), b.convert(b.shr(bits, 32), "i32")];
}

export function fromWords(b: SsaBuilder, [low, high]: readonly Value[], type: ScalarType): Value {
  if (wordsIn(type) === 1) return type === "bool" ? b.ne(low, 0) : b.bitcast(low, type);
  return b.bitcast(b.or(b.extendUnsigned(low), b.shl(b.convert(high, "i64"), 32)), type);
}

/** Where `count` is a multiple of four, so must `first` be. */
export function readWords(b: SsaBuilder, memory: Memory, first: Value, count: number): Value[] {
  const width = count % QUAD === 0 ? QUAD : 1;
  const types = Array<ScalarType>(width).fill("i32");
  return range(count / width).flatMap((i) => b.intrinsic({ name: "read", memory }, [b.add(first, i * width)], types));
}

export function writeWords(b: SsaBuilder, memory: Memory, first: Value, words: readonly Value[]): void {
  const width = words.length % QUAD === 0 ? QUAD : 1;
  for (let i = 0; i < words.length; i += width) {
    b.intrinsic({ name: "write", memory }, [b.add(first, i), ...words.slice(i, i + width)], []);
  }
}

export function update(b: SsaBuilder, memory: number, action: Update, ...operands: ValueOrLiteral[]): Value {
  return b.intrinsic({ name: "update", memory, action }, operands, action === "addFloat" ? [] : ["i32"])[0];
}

/** Adds to the 64-bit integer in two words. The sum is right once all threads are done, and not before. */
export function addWide(b: SsaBuilder, memory: number, first: Value, low: Value, high: ValueOrLiteral): void {
  const carries = b.compare("ult", b.add(update(b, memory, "add", first, low), low), low);
  update(b, memory, "add", b.add(first, 1), b.add(toMemory(b, carries, "bool"), high));
}

/** Where an element of at most 32 bits lies: in which word, and from which bit. */
export interface Field {
  readonly word: Value;
  readonly shift: Value;
}

export function fieldOf(b: SsaBuilder, dtype: DType, element: Value): Field {
  const perWord = 4 / bytesOf(dtype);
  return { word: b.ushr(element, Math.log2(perWord)), shift: b.mul(b.and(element, perWord - 1), 32 / perWord) };
}

const maskOf = (dtype: DType): number => -1 >>> (32 - 8 * bytesOf(dtype));

export function extract(b: SsaBuilder, dtype: DType, word: Value, shift: ValueOrLiteral): Value {
  const spare = 32 - 8 * bytesOf(dtype);
  if (spare === 0) return b.bitcast(word, registerType(dtype));
  const low = b.ushr(word, shift);
  return fromMemory(b, kindOf(dtype) === "signed" ? b.shr(b.shl(low, spare), spare) : b.and(low, maskOf(dtype)), dtype);
}

/** An element's bits in their place, among zeros. */
export function deposit(b: SsaBuilder, dtype: DType, x: Value, shift: ValueOrLiteral): Value {
  return bytesOf(dtype) === 4 ? b.bitcast(x, "i32") : b.shl(b.and(toMemory(b, x, dtype), maskOf(dtype)), shift);
}

/** Ones in the bits of a word that belong to other elements. */
export const othersMask = (b: SsaBuilder, dtype: DType, shift: Value): Value =>
  b.not(b.shl(b.constant("i32", maskOf(dtype)), shift));

/** With `contended`, other threads may be changing the element's neighbours. */
export function readElement(b: SsaBuilder, memory: number, dtype: DType, element: Value, contended: boolean): Value {
  if (bytesOf(dtype) === 8) return fromWords(b, readWords(b, memory, b.shl(element, 1), 2), registerType(dtype));
  const { word, shift } = fieldOf(b, dtype, element);
  const bits = contended && bytesOf(dtype) < 4 ? update(b, memory, "load", word) : readWords(b, memory, word, 1)[0];
  return extract(b, dtype, bits, shift);
}

/** A narrow element shares its word with those of other threads, so it is cleared and then set, atomically. */
export function writeElement(b: SsaBuilder, memory: number, dtype: DType, element: Value, x: Value): void {
  if (bytesOf(dtype) >= 4) {
    writeWords(b, memory, b.mul(element, bytesOf(dtype) / 4), toWords(b, x));
    return;
  }
  const { word, shift } = fieldOf(b, dtype, element);
  update(b, memory, "and", word, othersMask(b, dtype, shift));
  update(b, memory, "or", word, deposit(b, dtype, x, shift));
}

/** The four elements from `4·quad` on, which fill whole words whatever their dtype. */
export function readQuad(b: SsaBuilder, memory: number, dtype: DType, quad: Value): Value[] {
  const bytes = bytesOf(dtype);
  const words = readWords(b, memory, b.mul(quad, bytes), bytes);
  return range(QUAD).map((i) =>
    bytes === 8
      ? fromWords(b, words.slice(2 * i), registerType(dtype))
      : extract(b, dtype, words[(i * bytes) >> 2], (8 * i * bytes) % 32),
  );
}

export function writeQuad(b: SsaBuilder, memory: number, dtype: DType, quad: Value, values: readonly Value[]): void {
  const bytes = bytesOf(dtype);
  const perWord = 4 / bytes;
  const wordAt = (word: number): Value =>
    range(perWord)
      .map((i) => deposit(b, dtype, values[word * perWord + i], 8 * i * bytes))
      .reduce(b.or);
  const words = bytes === 8 ? values.flatMap((x) => toWords(b, x)) : range(bytes).map(wordAt);
  writeWords(b, memory, b.mul(quad, bytes), words);
}

export const range = (length: number): number[] => [...Array(length).keys()];
