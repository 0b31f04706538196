/** From the axes that a program declares for its inputs, and one call's sizes, to the shapes that are compiled. */

import type { TensorHandle } from "./data.ts";
import { type Facts, LEAST_SYMBOLIC_SIZE } from "./facts.ts";
import type { Size } from "./size.ts";
import * as sz from "./size.ts";

/** How a source declares an axis: fixed, named, or free. Axes of one name share a symbol when their sizes agree. */
export type DeclaredSize = number | string | null;

/** For each input, its declared axes. An input with no entry, or of another rank, has only free axes. */
export type Declarations = readonly (readonly DeclaredSize[] | undefined)[];

/** The inputs' shapes as they are compiled, with a symbol for each axis that may vary. */
export function declareShapes(declarations: Declarations, args: readonly TensorHandle[], facts: Facts): Size[][] {
  const named = new Map<string, Size>();
  return args.map(({ shape }, input) => {
    const declared = declarations[input]?.length === shape.length ? declarations[input] : undefined;
    return shape.map((size, axis) => {
      const name = declared?.[axis] ?? null;
      if (size < LEAST_SYMBOLIC_SIZE || typeof name === "number") return size;
      const namesake = name === null ? undefined : named.get(name);
      if (namesake !== undefined && facts.hint(namesake) === size) return namesake;
      const readable = name !== null && namesake === undefined && sz.canNameSymbol(name);
      const symbol = facts.declare(readable ? name : `_in${input}d${axis}`, { input, axis }, size, LEAST_SYMBOLIC_SIZE);
      if (name !== null && namesake === undefined) named.set(name, symbol);
      return symbol;
    });
  });
}
