/** Changes to source text, by the positions that a parser gives. */

export interface Edit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/** An edit that lies within another is dropped. */
export function applyEdits(code: string, edits: readonly Edit[]): string {
  let [result, position] = ["", 0];
  for (const { start, end, text } of edits.toSorted((a, b) => a.start - b.start)) {
    if (start >= position) [result, position] = [result + code.slice(position, start) + text, end];
  }
  return result + code.slice(position);
}
