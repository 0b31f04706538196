/** Bundling, because Node takes far longer to load a few hundred modules than a few large ones. */

import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

/** We use a few functions of each, and Node takes longer to find a package than to read those. */
export const INLINED: readonly string[] = ["@petamoriken/float16", "pbf"];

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
    external: Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies }).filter(
      (name) => !INLINED.includes(name),
    ),
    chunkNames: "chunks/[name]-[hash]",
    logLevel: "warning",
  });
}
