/** Empty projects that install this package, as a user's would. */

import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import ours from "../package.json" with { type: "json" };

export const scratch: string = mkdtempSync(join(tmpdir(), "tensorkiln-check-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** `npm run` hands this repository's settings down, and a user's project has none of them. */
const environment = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^npm_(package_|lifecycle_|config_(local_prefix|onnxruntime))/.test(name),
  ),
);

/** Gives the standard output. A failure throws, with the standard error in its message. */
export const shell = (cwd: string, command: string, ...args: string[]): string =>
  execFileSync(command, args, { cwd, env: environment, encoding: "utf8", stdio: "pipe" });

/** Packs a folder of this repository, and gives the tarball's path. */
export const pack = (folder: string): string =>
  join(
    scratch,
    shell(folder, "npm", "pack", "--silent", "--pack-destination", scratch).trim().split("\n").at(-1) ?? "",
  );

/** Packs a build as it is, where packing the repository would build it again. */
export function packBuild(dist = "dist"): string {
  const built = join(scratch, "built");
  cpSync(dist, join(built, "dist"), { recursive: true });
  writeFileSync(join(built, "package.json"), JSON.stringify({ ...ours, scripts: {} }));
  return pack(built);
}

/** Gives the new project's folder. */
export function install(name: string, manifest: object, ...flags: string[]): string {
  const folder = join(scratch, name);
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), JSON.stringify({ name, private: true, ...manifest }));
  shell(folder, "npm", "install", ...flags);
  return folder;
}

/** Runs a script in a project. Its name's extension says which kind of module it is. */
export function runScript(project: string, name: string, script: string, ...args: string[]): string {
  writeFileSync(join(project, name), script);
  return shell(project, process.execPath, name, ...args);
}
