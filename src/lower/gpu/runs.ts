/**
 * Vector loads. A *run* is a few consecutive points of a loop nest, which one thread takes unrolled. Its indices then differ
 * by constants, which shows the loads that lie in one word or one quad.
 */

import { bytesOf } from "../../graph/dtype.ts";
import type { Size } from "../../graph/size.ts";
import * as sz from "../../graph/size.ts";
import { type Axis, axis, type Expr, expressionsUnder, loadsUnder, substituteIn } from "../../kernel/kernel.ts";
import { QUAD } from "../../kernel/tiling.ts";
import type { Value } from "../../ssa/ssa.ts";
import { lowerExpression } from "../expression.ts";
import type { ShaderContext } from "./context.ts";
import { extract, range, readWords } from "./memory.ts";

export interface Runs {
  /** The nest that counts the runs. */
  readonly axes: readonly Axis[];
  readonly length: number;
  /** The expression at each point of the current run. */
  readonly elements: readonly Expr[];
}

/** Cuts a nest into the longest runs that divide it, of a power of two up to `most` points. */
export function inRuns(expr: Expr, nest: readonly Axis[], most: number): Runs {
  // A copy of an index check or of a reduction would not be known for the original.
  const mayCopy = expressionsUnder([expr]).every(({ kind }) => kind !== "position" && kind !== "reduce");
  const axes = [...nest];
  let elements = [expr];
  for (let inner = axes.at(-1); mayCopy && inner; inner = axes.at(-1)) {
    const { name, extent } = inner;
    let taken = most / elements.length;
    while (taken > 1 && sz.divide(extent, taken)[1] !== 0) taken /= 2;
    if (taken <= 1) break;
    const rest = axis(`${name}r`, sz.divide(extent, taken)[0]);
    const first = rest.extent === 1 ? 0 : sz.mul(rest.index, taken);
    elements = range(taken).flatMap((i) => substituteIn(elements, name, sz.add(first, i)));
    axes.pop();
    if (rest.extent !== 1) return { axes: [...axes, rest], length: elements.length, elements };
  }
  return { axes, length: elements.length, elements };
}

/** Makes the loads under some expressions, reading each word or quad once. Buffers end with whole quads. */
export function loadTogether(c: ShaderContext, roots: readonly Expr[]): void {
  if (expressionsUnder(roots).some(({ kind }) => kind === "position" || kind === "reduce")) return;
  const read = new Map<string, readonly Value[]>();
  const once = (key: unknown[], build: () => readonly Value[]): readonly Value[] => {
    if (!read.has(key.join())) read.set(key.join(), build());
    return read.get(key.join()) as readonly Value[];
  };
  for (const load of loadsUnder(roots).filter((each) => !c.recall(each))) {
    const [binding, bytes] = [c.bindingOf(load.buffer), bytesOf(load.dtype)];
    const within = (words: number): Value | undefined => {
      const count = (4 * words) / bytes;
      const [whole, rest] = sz.divide(load.offset, count);
      if (typeof rest !== "number" || rest < 0) return undefined;
      const [first, byte]: [Size, number] = [
        sz.mul(sz.add(whole, Math.floor(rest / count)), words),
        (rest % count) * bytes,
      ];
      const values = once([binding, words, sz.keyOf(first)], () => readWords(c.b, binding, c.size(first), words));
      return extract(c.b, load.dtype, values[byte >> 2], 8 * (byte & 3));
    };
    // Other threads may be writing the neighbours of an element of the result.
    const grouped = binding > 0 && bytes <= 4 ? (within(QUAD) ?? within(1)) : undefined;
    c.remember(load, grouped ?? once([binding, sz.keyOf(load.offset)], () => [c.compute(load)])[0]);
  }
}

export function lowerTogether(c: ShaderContext, roots: readonly Expr[]): Value[] {
  loadTogether(c, roots);
  return roots.map((root) => lowerExpression(c, root));
}
