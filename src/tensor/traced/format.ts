/**
 * How a typed graph is written as a source graph. Each node is one primitive, of the domain "tensorkiln", and its
 * attributes are the primitive's fields. docs/file-format.md is the specification. Saved programs depend on it, so a new
 * or changed primitive needs a new `VERSION`, and every earlier one must still be read.
 */

import type { DType } from "../../graph/dtype.ts";
import type { TensorType } from "../../graph/graph.ts";
import * as sz from "../../graph/size.ts";

export const VERSION = 1;

export interface DeclaredInput {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly (number | string | null)[];
}

/** Axes of one name share a symbol, which has that name if it can. */
export function inputTypes(inputs: readonly DeclaredInput[]): TensorType[] {
  const names = [...new Set(inputs.flatMap(({ shape }) => shape))];
  return inputs.map(({ dtype, shape }, input) => ({
    dtype,
    shape: shape.map((size, axis) => {
      if (typeof size === "number") return size;
      if (size === null) return sz.symbol(`_free${input}_${axis}`);
      return sz.symbol(sz.canNameSymbol(size) ? size : `_named${names.indexOf(size)}`);
    }),
  }));
}
