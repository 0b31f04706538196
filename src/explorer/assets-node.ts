/** The page's script and style. In the package, the build has put their text in the place of this file. */

import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const { outputFiles, metafile } = await build({
  entryPoints: ["page/main.tsx", "page/explorer.css"].map((file) => fileURLToPath(new URL(file, import.meta.url))),
  outdir: "unwritten",
  write: false,
  bundle: true,
  minify: true,
  metafile: true,
  format: "iife",
  target: "es2023",
  logLevel: "warning",
});

export const [script, style]: readonly string[] = outputFiles.map(({ text }) => text);
/** The files that they were made from. */
export const sources: readonly string[] = Object.keys(metafile.inputs);
