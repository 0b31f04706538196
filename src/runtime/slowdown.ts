/** Tells the user that work goes on, but more slowly than it could. */

let hasWarned = false;

/** Only the first is printed: one cause, such as a sandbox, often takes away several things. */
export function warnOfSlowdown(message: string): void {
  if (hasWarned) return;
  hasWarned = true;
  console.warn(`tensorkiln: ${message}`);
}

/** The first line of what was thrown. */
export const reasonOf = (error: unknown): string =>
  String(error instanceof Error ? error.message : error).split("\n")[0];
