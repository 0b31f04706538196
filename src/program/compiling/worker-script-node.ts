/**
 * `worker-node.ts` with all that it imports, as text. A worker that starts from text needs no file of its own, so it
 * survives a user's bundler. In the package, the build has put the text in the place of this file's work.
 */

import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

let script: string | undefined;

export function workerScript(): string {
  script ??= buildSync({
    entryPoints: [fileURLToPath(new URL("worker-node.ts", import.meta.url))],
    write: false,
    bundle: true,
    // Both threads parse it, while a first answer waits.
    minify: true,
    platform: "node",
    format: "iife",
    target: "node20.19",
    logLevel: "warning",
  }).outputFiles[0].text;
  return script;
}
