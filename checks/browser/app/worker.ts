/** The application's worker, which does the one trial that it is sent. */

import { perform } from "./trial.ts";

self.onmessage = async ({ data }) => postMessage(await perform(data).catch((error: Error) => error));
