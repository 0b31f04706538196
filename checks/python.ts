/** Runs a Python script that reads and prints JSON. The variable PYTHON names an interpreter that has PyTorch. */

import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";

export function askPython<Answer>(script: URL, question: unknown): Answer {
  const output = execFileSync(process.env.PYTHON ?? "python3", [fileURLToPath(script)], {
    input: JSON.stringify(question),
    stdio: ["pipe", "pipe", "inherit"],
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  return JSON.parse(output);
}
