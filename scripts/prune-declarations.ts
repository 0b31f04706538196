/** The last step of `npm run build`. tsc declares every module that the entries import, and their types need few of those. */

import { readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import manifest from "../package.json" with { type: "json" };

const FOLDER = "dist/types";

const needed = new Set(Object.values(manifest.exports).flatMap((to) => (typeof to === "string" ? [] : join(to.types))));
// A set's iterator also visits what is added on the way.
for (const file of needed) {
  for (const [, path] of readFileSync(file, "utf8").matchAll(/"(\.[^"]+)\.[jt]s"/g))
    needed.add(join(dirname(file), `${path}.d.ts`));
}

const paths = readdirSync(FOLDER, { recursive: true, encoding: "utf8" }).map((path) => join(FOLDER, path));
for (const path of paths) {
  if (![...needed].some((file) => file.startsWith(path))) rmSync(path, { recursive: true, force: true });
}
