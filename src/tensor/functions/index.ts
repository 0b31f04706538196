/** Every function over tensors. All that these files export is public. */

export * from "./creation.ts";
export * from "./cube.ts";
export * from "./elementwise.ts";
export * from "./indexing.ts";
export * from "./layout.ts";
export * from "./neural.ts";
export * from "./products.ts";
export * from "./reductions.ts";
export * from "./windows.ts";
