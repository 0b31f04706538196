/** Bundling, because Node takes far longer to load a few hundred modules than a few large ones. */

import { build } from "esbuild";

export const ENTRIES = {
  index: "src/index.ts",
  kernel: "src/kernel-entry.ts",
  ort: "src/ort/index.ts",
  cli: "src/cli/main.ts",
} as const;

/** The entries share their common code, so a process has one copy of each class, cache and thread pool. */
export async function bundle(entryPoints: Readonly<Record<string, string>>, outdir: string): Promise<void> {
  await build({
    entryPoints,
    outdir,
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    packages: "external",
    chunkNames: "chunks/[name]-[hash]",
    logLevel: "warning",
  });
}
