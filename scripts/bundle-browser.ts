/** The build for browsers, which a page loads as it is or through its own bundler. */

import { readFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { type BuildOptions, build, type Metafile, type Plugin } from "esbuild";
import { minifySync } from "vite";
import { BROWSER_CONSTANTS, withGlobalConstants, withoutRemarks } from "./browser-constants.ts";
import { type Entries, PRECOMPUTED, SHARING } from "./bundle.ts";
import { withArrows, withNumbersInline, withoutBareFields, withoutPairs } from "./compaction.ts";
import { internalNames } from "./internal-names.ts";
import { outsideNames } from "./outside-names.ts";
import { markPure, unmentionedMethods, withoutMethods } from "./tree-shaking.ts";

/** Makes each `import("./file.ts")` static. Before version 8, Vite refuses to build a worker that has a dynamic import. */
function withStaticImports(source: string): string {
  const imports: string[] = [];
  const code = source.replace(/(?<!typeof )\bimport\(("\.[^"]+")\)/g, (_, specifier) => {
    const name = `$imported${imports.length}`;
    imports.push(`import * as ${name} from ${specifier};`);
    return `Promise.resolve(${name})`;
  });
  return [code, ...imports].join("\n");
}

const sourcesWithout = (methods: readonly string[]): Plugin => ({
  name: "browser-sources",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.(ts|m?js)$/ }, async ({ path }) => {
      const code = withoutMethods(path, await readFile(path, "utf8"), methods);
      return path.endsWith(".ts")
        ? { contents: withStaticImports(withoutRemarks(path, withGlobalConstants(path, code))), loader: "ts" }
        : { contents: code };
    }),
});

/** `#host/` imports give the `*-browser.ts` files. Every package is inlined, so a page needs no import map. */
export async function bundleForBrowser(entryPoints: Entries, outdir: string): Promise<Metafile> {
  const outside = outsideNames();
  const unused: string[] = [];
  const options = {
    ...SHARING,
    entryPoints,
    outdir,
    platform: "browser",
    target: "es2023",
    minify: true,
    define: BROWSER_CONSTANTS,
    plugins: [PRECOMPUTED, sourcesWithout(unused)],
  } as const satisfies BuildOptions;

  // Many methods serve only the command line, or are a library's. Dropping one may leave others unused.
  let paths: string[];
  for (;;) {
    const { outputFiles, metafile } = await build({ ...options, write: false });
    paths = Object.keys(metafile.inputs);
    const found = unmentionedMethods(outputFiles.map(({ text }) => text));
    const more = found.filter((name) => !outside.has(name) && !unused.includes(name));
    if (more.length === 0) break;
    unused.push(...more);
  }

  const sources = new Map(paths.map((path) => [path, readFileSync(path, "utf8")]));
  const mangleProps = new RegExp(`^(${internalNames(sources, outside).join("|")})$`);

  const { metafile } = await build({ ...options, mangleProps });
  for (const path of Object.keys(metafile.outputs)) {
    // This minifier inlines the constants that esbuild leaves.
    const { code } = minifySync(
      path,
      withNumbersInline(withoutBareFields(withoutPairs(await readFile(path, "utf8")))),
      { module: true, compress: { target: "es2023" } },
    );
    await writeFile(path, markPure(withArrows(code)));
  }
  return metafile;
}
