/** `npm run build`: bundles the package's entries into dist/. tsc then adds the declarations. */

import { copyFile, rm } from "node:fs/promises";
import { bundle, ENTRIES, INLINED } from "./bundle.ts";

await rm("dist", { recursive: true, force: true });
await bundle(ENTRIES, "dist");
await copyFile(`node_modules/${INLINED}/LICENSE`, "dist/LICENSE.float16");
