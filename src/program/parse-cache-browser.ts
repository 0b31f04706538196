/** A browser parses a file each time, which keeps the code for sparing that out of its bundle. */

import type * as Node from "./parse-cache-node.ts";

export const parseCacheFor: typeof Node.parseCacheFor = () => undefined;
