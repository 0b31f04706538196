/** `npm run build`: bundles the package's entries into dist/. tsc then adds the declarations. */

import { rm } from "node:fs/promises";
import { bundle, ENTRIES } from "./bundle.ts";

await rm("dist", { recursive: true, force: true });
await bundle(ENTRIES, "dist");
