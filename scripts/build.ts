/** `npm run build`: bundles the entries into dist/, dist/browser/ and dist/cjs/. tsc then adds the declarations. */

import { rm, writeFile } from "node:fs/promises";
import { bundle, bundleCommonJs, ENTRIES, LIBRARY, NODE_LIBRARY } from "./bundle.ts";
import { bundleForBrowser } from "./bundle-browser.ts";
import { licencesOf } from "./licences.ts";

await rm("dist", { recursive: true, force: true });
const builds = await Promise.all([bundle(ENTRIES, "dist"), bundleForBrowser(LIBRARY, "dist/browser")]);
await bundleCommonJs(NODE_LIBRARY, "dist/cjs");

const files = builds.flatMap(({ inputs }) => Object.keys(inputs));
await writeFile("dist/THIRD-PARTY-LICENSES", await licencesOf(files));
