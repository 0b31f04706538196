/** No plan appends in place in a browser. See `schedule/appends-browser.ts`. */

import type * as Node from "./appends-node.ts";

export const withAppends: typeof Node.withAppends = (executable) => executable;
