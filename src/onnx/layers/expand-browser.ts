/** A browser compiles every repeat of a layer. Sharing them takes over 4 KB of a gzipped bundle, which has a budget. */

import type * as Sharing from "./expand-node.ts";

export const expandNodes: typeof Sharing.expandNodes = (scope, nodes) => {
  for (const node of nodes) scope.expandNode(node);
};
