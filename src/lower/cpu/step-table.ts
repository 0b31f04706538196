/**
 * The table that drives a plan's code. A model repeats its layers, so most steps differ from an earlier one only in
 * their buffers: they share one piece of code, an action, and the table says what is particular to each.
 */

import { FRAME, WORD_BYTES } from "../../image/frame.ts";
import type { SsaBuilder } from "../../ssa/builder.ts";
import type { Value } from "../../ssa/ssa.ts";
import { readWord, writeWord } from "./frame.ts";

export interface StepEntry {
  readonly action: number;
  readonly next: number;
  /** For a launch, the words of the frame that hold its arguments. */
  readonly words: readonly number[];
}

/** The 32-bit fields of a step's record. Lists of arguments follow the last record, and all offsets are in bytes. */
const RECORD = { action: 0, next: 1, firstArgument: 2, argumentCount: 3, size: 4 } as const;
const FIELD_BYTES = 4;

export function encodeSteps(entries: readonly StepEntry[]): Uint8Array {
  const records: number[] = [];
  const offsets: number[] = [];
  for (const { action, next, words } of entries) {
    records.push(action, next, (entries.length * RECORD.size + offsets.length) * FIELD_BYTES, words.length);
    for (const word of words) offsets.push(word * WORD_BYTES);
  }
  return new Uint8Array(new Int32Array(records.concat(offsets)).buffer);
}

const loadField = (b: SsaBuilder, base: Value, position: number): Value =>
  b.word(b.load("i32", { base, offset: position * FIELD_BYTES }));

/** The address of the record of the step to run next. */
export const currentRecord = (b: SsaBuilder, frame: Value): Value =>
  b.add(readWord(b, frame, FRAME.table), b.mul(readWord(b, frame, FRAME.step), RECORD.size * FIELD_BYTES));

export const readRecord = (b: SsaBuilder, record: Value, name: "action" | "next"): Value =>
  loadField(b, record, RECORD[name]);

/** Copies a launch's arguments to where its kernel looks for them. There is always one: the buffer that it writes. */
export function passArguments(b: SsaBuilder, frame: Value, record: Value): void {
  const list = b.add(readWord(b, frame, FRAME.table), loadField(b, record, RECORD.firstArgument));
  const count = loadField(b, record, RECORD.argumentCount);
  b.loop([list, readWord(b, frame, FRAME.arguments), count], ([from, to, remaining]) => {
    writeWord(b, to, 0, readWord(b, b.add(frame, loadField(b, from, 0)), 0));
    const left = b.sub(remaining, 1);
    return { next: [b.add(from, FIELD_BYTES), b.add(to, WORD_BYTES), left], repeat: b.lt(0, left) };
  });
}
