/** Which sums are long enough to drift if their terms are added one after another. */

import { type DType, isFloat } from "../graph/dtype.ts";
import type { Combiner } from "../graph/primitives.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

/** A sum that is known to be no longer than this many blocks gains too little from them to be worth their code. */
const FEW_BLOCKS = 4;

/** Whether a sum of `terms` terms needs blocks of `block`. */
export const mayDrift = (fn: Combiner, dtype: DType, terms: Size, block: number): boolean =>
  fn === "add" && isFloat(dtype) && sz.interval(terms)[1] > FEW_BLOCKS * block;
