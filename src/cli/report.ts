/** What a command has to say, and the means of laying it out as text. */

/** Both forms are made on demand, since either may be large. */
export interface Report {
  json(): unknown;
  text(): string;
  /** The command worked, and found what a script should stop for. The exit status is then 2. */
  readonly isFailure?: boolean;
}

/** Names come from files, so control characters are spelt out and never reach the terminal. */
export const printable = (text: string): string =>
  text.replace(/[^\P{Cc}\n]/gu, (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`);

/** Aligns the columns: those in `rightAligned` to the right, and the rest to the left. */
export function table(rows: readonly (readonly string[])[], rightAligned: readonly number[] = []): string {
  const widths = rows.reduce<number[]>((most, row) => row.map((cell, i) => Math.max(cell.length, most[i] ?? 0)), []);
  const align = (cell: string, i: number): string =>
    rightAligned.includes(i) ? cell.padStart(widths[i]) : cell.padEnd(widths[i]);
  return rows.map((row) => row.map(align).join("  ").trimEnd()).join("\n");
}

/** The first name, and how many more there are. */
export const abridged = (names: readonly string[]): string =>
  names.length > 1 ? `${names[0]} +${names.length - 1}` : (names[0] ?? "");

/** As `abridged`, with room for the few operators that a kernel mostly has. */
export const listed = (names: readonly string[]): string =>
  [...names.slice(0, 3), abridged(names.slice(3))].join(" ").trim();

export const section = (title: string, body: string): string => `${title}\n${(body || "none").replace(/^/gm, "  ")}`;
