/** Builds the playground into a folder that any static host can serve. */

import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build } from "esbuild";
import { licencesOf } from "../scripts/licences.ts";

const EXAMPLES = ["Mandelbrot", "Histogram", "Panorama"];

const here = (...path: string[]): string => join(import.meta.dirname, ...path);

export async function buildPlayground(folder: string): Promise<void> {
  const read = async (title: string): Promise<string[]> => {
    const text = await readFile(here("programs", `${title.toLowerCase()}.ts`), "utf8");
    // The editor gives text back with these line ends, and an example must not look edited.
    return [title, text.replaceAll("\r\n", "\n")];
  };
  const { metafile } = await build({
    entryPoints: ["main.tsx", "worker.ts", "playground.css"].map((file) => here(file)),
    outdir: folder,
    define: { EXAMPLES: JSON.stringify(Object.fromEntries(await Promise.all(EXAMPLES.map(read)))) },
    bundle: true,
    minify: true,
    metafile: true,
    format: "esm",
    target: "es2023",
    logLevel: "warning",
  });
  await copyFile(here("index.html"), join(folder, "index.html"));
  await writeFile(join(folder, "THIRD-PARTY-LICENSES"), await licencesOf(Object.keys(metafile.inputs)));
}
