/** `npm run build`: bundles the entries into dist/, and for browsers into dist/browser/. tsc then adds the declarations. */

import { existsSync } from "node:fs";
import { readFile, rm, writeFile } from "node:fs/promises";
import { bundle, bundleForBrowser, ENTRIES, LIBRARY } from "./bundle.ts";

/** The licence of a package that was inlined. One that ships none states it in a comment that opens each file. */
async function noticeOf([name, file]: [string, string]): Promise<string> {
  const licence = `node_modules/${name}/LICENSE`;
  const text = existsSync(licence)
    ? await readFile(licence, "utf8")
    : /^(\/\/.*\s+)+/.exec(await readFile(file, "utf8"))?.[0];
  if (text === undefined) throw new Error(`${name} is inlined, and no licence was found for it`);
  return `# ${name}\n\n${text.trim()}\n`;
}

await rm("dist", { recursive: true, force: true });
const builds = await Promise.all([bundle(ENTRIES, "dist"), bundleForBrowser(LIBRARY, "dist/browser")]);

const inlined = new Map<string, string>();
for (const file of builds.flatMap(({ inputs }) => Object.keys(inputs))) {
  const name = /node_modules\/((@[^/]+\/)?[^/]+)/.exec(file)?.[1];
  if (name !== undefined) inlined.set(name, file);
}
await writeFile("dist/THIRD-PARTY-LICENSES", (await Promise.all([...inlined].map(noticeOf))).join("\n"));
