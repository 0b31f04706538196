/** Bundling, because Node takes far longer to load a few hundred modules than a few large ones, and a browser longer yet. */

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { deflateSync } from "node:zlib";
import { type BuildOptions, build, type Metafile, type Plugin } from "esbuild";
import manifest from "../package.json" with { type: "json" };
import { licencesOf } from "./licences.ts";

export type Entries = Readonly<Record<string, string>>;

/** We use a few functions of each, and Node takes longer to find a package than to read those. */
export const INLINED: readonly string[] = ["@petamoriken/float16", "onnxruntime-common", "pbf"];

export const LIBRARY = { index: "src/index.ts", kernel: "src/kernel-entry.ts", ort: "src/ort/index.ts" } as const;
export const NODE_LIBRARY = { ...LIBRARY, spirv: "src/spirv-entry.ts" } as const;
export const ENTRIES = { ...NODE_LIBRARY, cli: "src/cli/main.ts" } as const;

/** The entries share their common code, so a process has one copy of each class, cache and thread pool. */
export const SHARING = {
  bundle: true,
  splitting: true,
  format: "esm",
  chunkNames: "chunks/[name]-[hash]",
  metafile: true,
  logLevel: "warning",
} as const satisfies BuildOptions;

/** Parsing is most of an import. Names stay, and lines stay short, since Node prints both with an uncaught error. */
const COMPACT = { minifyWhitespace: true, minifySyntax: true, lineLimit: 120 } as const satisfies BuildOptions;

/** The explorer's page is bundled now, since a user has no bundler. Its libraries' licences go wherever it does. */
const EXPLORER_ASSETS: Plugin = {
  name: "explorer-assets",
  setup: ({ onLoad }) =>
    onLoad({ filter: /explorer[\\/]assets-node\.ts$/ }, async () => {
      const { script, style, sources } = await import("../src/explorer/assets-node.ts");
      const licensed = `${script}/*\n${await licencesOf(sources)}*/\n`.replaceAll("\r\n", "\n");
      return { contents: `export const script = ${JSON.stringify(licensed)}, style = ${JSON.stringify(style)};` };
    }),
};

/** A minifier renames only the properties that have no quotes. */
const keyOf = (name: string): string => (/^\w+$/.test(name) ? name : JSON.stringify(name));

/** Source text for plain data, or for a function that takes nothing and gives plain data. */
function literalOf(value: unknown): string {
  if (typeof value === "function") return `() => (${literalOf(value())})`;
  if (value instanceof Uint8Array) return `new Uint8Array([${value}])`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, member]) => `${keyOf(key)}: ${literalOf(member)}`)}}`;
}

/** These files only work out constants, with tools that a user lacks or should not wait for. Their values replace them. */
export const PRECOMPUTED: Plugin = {
  name: "precomputed",
  setup: ({ onLoad }) =>
    onLoad(
      { filter: /(worker-script-node|cache[\\/]release-\w+|support[\\/](native-node|wasm))\.ts$/ },
      async ({ path }) => {
        const constants = Object.entries(await import(pathToFileURL(path.replace("-browser.ts", "-node.ts")).href));
        return { contents: constants.map(([name, value]) => `export const ${name} = ${literalOf(value)};`).join("\n") };
      },
    ),
};

const external = Object.keys({
  ...manifest.dependencies,
  ...manifest.optionalDependencies,
  ...manifest.peerDependencies,
}).filter((name) => !INLINED.includes(name));

const FOR_NODE = { platform: "node", target: "node20.19", external } as const satisfies BuildOptions;
const COMMON_JS = { ...FOR_NODE, bundle: true, format: "cjs", define: { "import.meta.url": "undefined" } } as const;

const replacing = (filter: RegExp, contents: () => string | Promise<string>): Plugin => ({
  name: filter.source,
  setup: ({ onLoad }) => onLoad({ filter }, async () => ({ contents: await contents() })),
});

/** The child starts no other, and compiles on its own thread. Few users need its script, so it is compressed. */
const SELF_TEST: Plugin = replacing(/self-test-script-node\.ts$/, async () => {
  const absent = replacing(
    /-script-node\.ts$/,
    () => "const f = () => { throw 0 }; export { f as workerScript, f as selfTestScript };",
  );
  const options = { entryPoints: ["src/cli/self-test-main.ts"], plugins: [absent, PRECOMPUTED], minify: true };
  const [{ contents }] = (await build({ ...COMMON_JS, ...options, write: false })).outputFiles;
  return `import { inflateSync } from "node:zlib";
    export const selfTestScript = () => String(inflateSync(Buffer.from("${deflateSync(contents).toString("base64")}", "base64")));`;
});

export const PLUGINS: Plugin[] = [EXPLORER_ASSETS, PRECOMPUTED, SELF_TEST];

export const bundle = async (entryPoints: Entries, outdir: string): Promise<Metafile> =>
  (await build({ ...SHARING, ...COMPACT, ...FOR_NODE, entryPoints, outdir, plugins: PLUGINS })).metafile;

/** For a loader that cannot require a module, such as Jest's. One file has every entry, so that they share their code. */
export async function bundleCommonJs(entries: Entries, outdir: string): Promise<void> {
  const contents = Object.entries(entries)
    .map(([name, path]) => `export * as ${name} from "./${path}";`)
    .join("\n");
  const outfile = join(outdir, "all.cjs");
  await build({ ...COMMON_JS, ...COMPACT, stdin: { contents, resolveDir: "." }, outfile, plugins: PLUGINS });
  for (const name of Object.keys(entries)) {
    await writeFile(
      join(outdir, `${name}.cjs`),
      `module.exports = { __esModule: true, ...require("./all.cjs").${name} };\n`,
    );
  }
}
