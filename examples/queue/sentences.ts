/** Reads a text file with a sentence on each line. */

import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";

export interface Sentence {
  /** From 1, as an editor counts. */
  readonly line: number;
  readonly text: string;
}

/** Blank lines are left out, and repeated ones are kept. */
export async function readSentences(path: string): Promise<Sentence[]> {
  const bytes = await readFile(path);
  // UTF-16 without a byte order mark can be valid UTF-8, with a zero beside each letter.
  if (!isUtf8(bytes) || bytes.includes(0))
    throw new Error(`${path} is not UTF-8 text. If it is UTF-16 or in a Windows code page, save it again as UTF-8.`);
  const lines = new TextDecoder().decode(bytes).split(/\r\n?|\n/);
  const sentences = lines.map((text, i) => ({ line: i + 1, text: text.trim() })).filter(({ text }) => text !== "");
  if (sentences.length === 0) throw new Error(`${path} has no sentences.`);
  return sentences;
}
