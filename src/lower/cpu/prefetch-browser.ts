/** WebAssembly has no prefetch instruction, so a browser's build leaves out the code that places them. */

import type * as Native from "./prefetch-node.ts";

const nothing = (): void => {};

export const prefetchStream: typeof Native.prefetchStream = nothing;
export const prefetchFactors: typeof Native.prefetchFactors = nothing;
export const prefetchResults: typeof Native.prefetchResults = nothing;
export const prefetchIndexedRows: typeof Native.prefetchIndexedRows = nothing;
