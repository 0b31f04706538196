/** Finds the code samples in a page of Markdown. docs/developing.md describes the comments that may mark one. */

import assert from "node:assert/strict";
import { lexer, type Token, walkTokens } from "marked";

export interface Sample {
  /** Of its first block, counted from 1. */
  readonly line: number;
  /** TypeScript, with each line where the page has it, so that an error's line number is the page's. */
  readonly source: string[];
  /** The arguments of each `tensorkiln` command, which runs after the source. */
  readonly commands: string[];
  /** What the page says that it prints. */
  readonly outputs: string[];
  /** Why it is not run. */
  readonly excuse: string | undefined;
}

const MARK = /^<!-- (?:setup\n(?<setup>.*)\n|(?<continues>continues) |(?<skip>not run|fragment): (?<why>.+) )-->\s*$/s;
const LANGUAGES = ["ts", "sh", "text", "json", "html", "dockerfile", ""];

export function samplesOf(page: string, markdown: string): Sample[] {
  const tokens = lexer(markdown);
  walkTokens(tokens, (token) => {
    if (token.type !== "code") return;
    assert(tokens.includes(token), `${page}: a block inside a list or a quotation would go unchecked`);
    assert(LANGUAGES.includes(token.lang ?? ""), `${page}: a block of ${token.lang} would go unchecked`);
  });

  const samples: Sample[] = [];
  let [line, previous]: [number, { token: Token; line: number; sample?: Sample }?] = [1];
  for (const token of tokens) {
    let sample: Sample | undefined;
    if (token.type === "code" && token.lang === "text") previous?.sample?.outputs.push(token.text);
    if (token.type === "code" && (token.lang === "ts" || token.lang === "sh")) {
      const mark = previous?.token.type === "html" ? MARK.exec(previous.token.raw)?.groups : {};
      assert(mark, `${page}:${line}: the comment before this block is none of the known ones`);
      if (!mark.continues) samples.push({ line, source: [], commands: [], outputs: [], excuse: mark.why });
      sample = samples[samples.length - 1];
      if (mark.setup && previous) place(sample, mark.setup, previous.line);
      if (token.lang === "sh") sample.commands.push(...(token.text.match(/(?<=^(npx )?tensorkiln ).*/gm) ?? []));
      else if (mark.skip !== "fragment") place(sample, token.text, line);
    }
    if (token.type !== "space") previous = { token, line, sample };
    line += token.raw.split("\n").length - 1;
  }
  return samples.filter(({ source, commands, excuse }) => excuse || source.length + commands.length > 0);
}

/** The code starts on the line after its opening fence or comment. */
function place({ source }: Sample, code: string, opening: number): void {
  for (const [i, text] of code.split("\n").entries()) source[opening + i] = text;
}
