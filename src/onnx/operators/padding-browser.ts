/** Only the native device gains from knowing that a batch has no padding, so a browser never asks. */

import type * as Node from "./padding-node.ts";

export const isUnpadded: typeof Node.isUnpadded = () => false;
