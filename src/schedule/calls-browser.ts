/** A browser shares no layers, so its graphs have no calls. See `onnx/layers/expand-browser.ts`. */

import { invariant } from "../error.ts";
import type * as Sharing from "./calls-node.ts";

export const callScheduler: typeof Sharing.callScheduler = () => () => invariant(false, "a call in a browser");
