/** The names by which the browser build and the code around it know each other's properties. */

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";

/** The language's and the browser's declarations, and those of the one library whose classes we export. */
const DECLARATIONS = /[\\/]lib\.[\w.]+\.d\.ts$|[\\/]onnxruntime-common[\\/]/;

const uncommented = (path: string): string => readFileSync(path, "utf8").replace(/^\s*(\/\*[\s\S]*?\*\/|\/\/.*)/gm, "");

/** Every word of our public declarations, and every member and parameter of those others. */
export function outsideNames(): ReadonlySet<string> {
  const tsc = ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json", "--listFilesOnly"];
  const files = execFileSync(process.execPath, tsc, { encoding: "utf8" }).split(/\r?\n/);
  const declared = files.filter((path) => DECLARATIONS.test(path)).map(uncommented);
  return new Set([
    ...(uncommented("api/tensorkiln.api.md").match(/[\w$]+/g) ?? []),
    ...(declared.join().match(/[\w$]+(?=\??[:(<])/g) ?? []),
  ]);
}
