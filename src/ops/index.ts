/**
 * Operations composed from primitives, for the tensor API and the ONNX importer alike.
 *
 * Shapes broadcast as in NumPy, axes may be negative, and any size may be symbolic. Dtypes never promote here: the
 * tensor operands of an operation share one. Import this module as a namespace: `ops.matmul(g, a, b)`.
 */

export * from "./activations.ts";
export * from "./assertions.ts";
export * from "./attention.ts";
export * from "./broadcast.ts";
export * from "./checks.ts";
export * from "./contraction.ts";
export * from "./convolution.ts";
export * from "./cube.ts";
export * from "./elementwise.ts";
export * from "./indexing.ts";
export * from "./layout.ts";
export * from "./losses.ts";
export * from "./masks.ts";
export * from "./math.ts";
export * from "./normalization.ts";
export * from "./padding.ts";
export * from "./pooling.ts";
export * from "./reductions.ts";
export * from "./sorting.ts";
export * from "./windows.ts";
