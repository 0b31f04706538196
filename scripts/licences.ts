/** The licences of the packages that a bundle has inlined. */

import { readdir, readFile } from "node:fs/promises";

/** `files` are the bundle's inputs, as esbuild lists them. */
export async function licencesOf(files: readonly string[]): Promise<string> {
  const inlined = new Map<string, string>();
  for (const file of files) {
    const folder = /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0];
    if (folder !== undefined) inlined.set(folder, file);
  }
  return (await Promise.all([...inlined].map(noticeOf))).join("\n");
}

/** A package that ships no licence states it in a comment that opens each file. */
async function noticeOf([folder, file]: [string, string]): Promise<string> {
  const name = folder.replace(/^.*node_modules\//, "");
  const licence = (await readdir(folder)).find((entry) => /^licen[cs]e/i.test(entry));
  const text = licence
    ? await readFile(`${folder}/${licence}`, "utf8")
    : /^(\/\/.*\s+)+/.exec(await readFile(file, "utf8"))?.[0];
  if (text === undefined) throw new Error(`${name} is inlined, and no licence was found for it`);
  return `# ${name}\n\n${text.trim()}\n`;
}
