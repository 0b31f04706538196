/** A symbol that the source does not name is called after its place, such as `_in0d1`. A user should meet the input's name instead. */

import type { SourceValue } from "./source.ts";

export type NamedInputs = readonly Pick<SourceValue, "name" | "shape">[];

/** The symbols of `declareShapes`, `Facts.declareElements` and `inputTypes`. */
export const OWN_SYMBOL: RegExp = /\b_(in|free|named)(\d+)(?:([d_])(\d+))?\b/g;

/** The text with `x.shape[1]` for an axis, and `x[1]` for an element. */
export const inOwnNames = (text: string, inputs: NamedInputs): string =>
  text.replace(OWN_SYMBOL, (symbol, kind, number, mark, place) => {
    if (kind === "named") return JSON.stringify([...new Set(inputs.flatMap(({ shape }) => shape))][number]) ?? symbol;
    const input = inputs[number];
    if (input === undefined) return symbol;
    if (kind === "free" || mark === "d") return `${input.name}.shape[${place}]`;
    return input.shape?.length === 0 ? input.name : `${input.name}[${place}]`;
  });
