/** Which calls an image serves. */

import { type Condition, holds } from "../graph/condition.ts";
import {
  elementsOf,
  fetchDataSync,
  isAllOnes,
  type TensorData,
  type TensorHandle,
  type TypedArray,
} from "../graph/data.ts";
import type { DType } from "../graph/dtype.ts";
import type { CallSymbol } from "../graph/facts.ts";
import { MAX_SYMBOL } from "../graph/limits.ts";
import type { Bindings, Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

/** What a call must satisfy to use a specialised graph. */
export interface Guards {
  readonly inputs: readonly { readonly dtype: DType; readonly shape: readonly Size[] }[];
  readonly symbols: readonly CallSymbol[];
  readonly conditions: readonly Condition[];
  readonly pinned: ReadonlyMap<number, TensorData>;
  /** Whether each of these inputs holds nothing but ones. */
  readonly masks: ReadonlyMap<number, boolean>;
}

/** The values of the symbols for a call, or undefined if a guard fails. An input whose elements are guarded is fetched. */
export function admit(guards: Guards, args: readonly TensorHandle[]): Bindings | undefined {
  const { inputs, symbols, conditions, pinned, masks } = guards;
  const sameRanks = (arg: TensorHandle, i: number): boolean =>
    arg.dtype === inputs[i].dtype && arg.shape.length === inputs[i].shape.length;
  if (args.length !== inputs.length || !args.every(sameRanks)) return undefined;

  const bindings = new Map<string, number>();
  // Making a view of an input is slow, and one input may give many symbols.
  const views: TypedArray[] = [];
  const elementOf = (input: number, element: number): number => {
    views[input] ??= elementsOf(fetchDataSync(args[input]));
    return Number(views[input][element]);
  };
  for (const { name, origin, least, isNegated, isFraction = false } of symbols) {
    const given = "axis" in origin ? args[origin.input].shape[origin.axis] : elementOf(origin.input, origin.element);
    const value = isNegated ? -given : given;
    if (!(value >= least && value <= MAX_SYMBOL) || Number.isInteger(value) === isFraction) return undefined;
    if (!isFraction) bindings.set(name, value);
  }
  for (const [i, { shape }] of inputs.entries()) {
    if (!shape.every((size, axis) => sz.evaluate(size, bindings) === args[i].shape[axis])) return undefined;
  }
  if (!conditions.every((condition) => holds(condition, bindings))) return undefined;
  for (const [i, { bytes }] of pinned) {
    const given = fetchDataSync(args[i]).bytes;
    if (!bytes.every((byte, position) => byte === given[position])) return undefined;
  }
  for (const [i, isFull] of masks) {
    // Code for a mask with zeros is right for any. A GPU's may have been downloaded since that was made for it.
    if (isAllOnes(args[i]) !== isFull && (isFull || !args[i].remote)) return undefined;
  }
  return bindings;
}
