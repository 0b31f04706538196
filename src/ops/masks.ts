/** Operations whose result is as long as a mask has true elements. That length is a new symbol. */

import type { Builder } from "../graph/builder.ts";
import type { Value } from "../graph/graph.ts";
import * as sz from "../graph/size.ts";
import { broadcastAll } from "./broadcast.ts";
import { binary, div, sub, where } from "./elementwise.ts";
import { indexPut, indexSelect } from "./indexing.ts";
import { flatten, narrow, stack } from "./layout.ts";
import { cumulate, sum } from "./reductions.ts";

/** The int32 positions of the elements that are not zero, in the flattened tensor. */
export function flatNonzero(g: Builder, x: Value): Value {
  const mask = g.cast(flatten(g, x), "bool");
  const flags = g.cast(mask, "int32");
  const count = g.extent(sum(g, flags, 0));
  // Each true element goes to its rank among them, and all the others to one spare slot at the end.
  const slots = where(g, mask, sub(g, cumulate(g, "add", flags, 0), 1), -1);
  const spare = g.full("int32", [sz.add(count, 1)], 0);
  return narrow(g, indexPut(g, spare, 0, slots, g.iota("int32", mask.shape[0]), "replace", "nonzero"), 0, 0, count);
}

/** The int32 coordinates of the elements that are not zero, as [count, rank], in row-major order. */
export function nonzero(g: Builder, x: Value): Value {
  const flat = flatNonzero(g, x);
  if (x.shape.length === 0) return g.full("int32", [flat.shape[0], 0], 0);
  const coordinates = x.shape.map((size, axis) => {
    const stride = sz.product(x.shape.slice(axis + 1));
    const steps = stride === 1 ? flat : div(g, flat, g.size(stride, "int32"));
    return axis === 0 ? steps : binary(g, "rem", steps, g.size(size, "int32"));
  });
  return stack(g, coordinates, 1);
}

/** The elements where the mask is true, as a vector. The two broadcast together. */
export function maskedSelect(g: Builder, x: Value, mask: Value): Value {
  const [values, chosen] = broadcastAll(g, "maskedSelect", [x, mask]);
  return indexSelect(g, flatten(g, values), 0, flatNonzero(g, chosen), "maskedSelect");
}
