/** Temporary folders, and the error that a call ends in. */

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { TensorkilnError } from "../src/error.ts";

/** A folder with these files, removed when the test ends. Gives the path of any name in it. */
export function scratch(files: Record<string, string | Uint8Array> = {}): (name?: string) => string {
  const folder = mkdtempSync(join(tmpdir(), "tensorkiln-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return (name = "") => join(folder, name);
}

/** As "code: message". */
export async function refusal(act: () => unknown): Promise<string> {
  try {
    await act();
  } catch (error) {
    expect(error).toBeInstanceOf(TensorkilnError);
    return `${error.code}: ${error.message}`;
  }
  throw new Error("the call did not fail");
}
