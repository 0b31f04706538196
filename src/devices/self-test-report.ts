/** What a self-test finds. The process that will rely on it does the judging, and not the one that may be at fault. */

export interface Finding {
  readonly name: string;
  readonly actual: readonly number[];
  /** From the reference interpreter. */
  readonly expected: readonly number[];
}

/** As a share of the greatest expected value. */
const TOLERANCE = 1e-4;

/** The rest of a sentence about the first finding that is wrong, if one is. */
export function disagreementAmong(findings: readonly Finding[]): string | undefined {
  for (const { name, actual, expected } of findings) {
    const bound = TOLERANCE * expected.reduce((greatest, x) => Math.max(greatest, Math.abs(x)), 0);
    const wrong = expected.findIndex((x, i) => !(typeof actual[i] === "number" && Math.abs(actual[i] - x) <= bound));
    if (wrong >= 0) return `gave ${actual[wrong]} for ${expected[wrong]} in its ${name}`;
  }
  return findings.length > 0 ? undefined : "gave no results";
}

/** The same for findings in JSON. */
export function disagreementIn(report: string): string | undefined {
  try {
    return disagreementAmong(JSON.parse(report));
  } catch {
    return "gave a report that cannot be read";
  }
}
