/** In the package, the build has put the value of `RELEASE` in the place of this file. */

import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";

const root = new URL("../../", import.meta.url);
const files = readdirSync(root, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"));

/** A digest of the source. A version number would let a build with one more commit run the code of the one before. */
export const RELEASE: string = files
  .sort()
  .reduce((hash, file) => hash.update(readFileSync(new URL(file, root))), createHash("sha256"))
  .digest("hex");
