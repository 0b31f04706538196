/** Pooling: reductions over windows on the last `kernel.length` axes. */

import type { Builder } from "../graph/builder.ts";
import { identityOf, type Value } from "../graph/graph.ts";
import type { Combiner } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { div, floatFormula } from "./elementwise.ts";
import { planSlides, type Slide, slideWindows, type WindowOptions } from "./windows.ts";

/** Combines each window's elements. The padding takes no part. */
export function reduceWindows(g: Builder, fn: Combiner, x: Value, slides: readonly Slide[]): Value {
  const windows = slideWindows(g, x, slides, identityOf(fn, x.dtype));
  return g.reduce(fn, windows, [...windows.shape.keys()].slice(x.shape.length));
}

export const maxPool = (g: Builder, x: Value, kernel: readonly Size[], options: WindowOptions = {}): Value =>
  reduceWindows(g, "max", x, planSlides(g, "maxPool", x, kernel, options));

export interface AveragePoolOptions extends WindowOptions {
  /** Whether the padding counts as zeros in the mean. What overhangs it in ceiling mode never does. */
  readonly countIncludePad?: boolean;
}

export const averagePool = (
  g: Builder,
  input: Value,
  kernel: readonly Size[],
  options: AveragePoolOptions = {},
): Value =>
  floatFormula(g, "averagePool", input, (x) => {
    const slides = planSlides(g, "averagePool", x, kernel, options);
    const space = x.shape.slice(x.shape.length - kernel.length);
    const counted = options.countIncludePad ? space.map((size, i) => sz.sum([size, ...slides[i].margin])) : space;
    const counting = options.countIncludePad ? slides.map((slide): Slide => ({ ...slide, margin: [0, 0] })) : slides;
    const alwaysFull = counting.every(({ margin, overhang }) => margin[0] === 0 && margin[1] === 0 && overhang === 0);
    const counts = alwaysFull
      ? g.size(sz.product(kernel), x.dtype)
      : reduceWindows(g, "add", g.full(x.dtype, counted, 1), counting);
    return div(g, reduceWindows(g, "add", x, slides), counts);
  });
