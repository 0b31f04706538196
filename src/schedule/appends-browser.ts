/** WebAssembly copies each input into its own memory, so there is nothing to append to in place. */

import type * as Node from "./appends-node.ts";

export const findAppends: typeof Node.findAppends = () => [];
export const scheduleAppends: typeof Node.scheduleAppends = (_graph, _appends, schedule) => schedule([], []);
