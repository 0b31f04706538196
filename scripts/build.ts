/** `npm run build`: bundles the package's entries into dist/. tsc then adds the declarations. */

import { copyFile, rm } from "node:fs/promises";
import { basename } from "node:path";
import { bundle, ENTRIES, INLINED } from "./bundle.ts";

await rm("dist", { recursive: true, force: true });
await bundle(ENTRIES, "dist");
for (const name of INLINED) await copyFile(`node_modules/${name}/LICENSE`, `dist/LICENSE.${basename(name)}`);
