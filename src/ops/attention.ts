/** Scaled dot-product attention. */

import type { Builder } from "../graph/builder.ts";
import { atLeast, equal } from "../graph/condition.ts";
import type { Value } from "../graph/graph.ts";
import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";
import { broadcastTo, positions } from "./broadcast.ts";
import { requireRank } from "./checks.ts";
import { matmul } from "./contraction.ts";
import { add, floatFormula, lessEqual, mul, where, widen } from "./elementwise.ts";
import { flatten, unsqueeze } from "./layout.ts";
import { rsqrt } from "./math.ts";
import { guardedSoftmax, softmax, splitChannels } from "./normalization.ts";

export interface AttentionOptions {
  /** Broadcasts to [..., heads, queries, keys]. A bool says which keys take part, and a float is added to the scores. */
  readonly mask?: Value;
  /** Query i sees keys 0 to i + `causalOffset`. */
  readonly causal?: boolean;
  readonly causalOffset?: Size;
  /** 1/√depth by default. */
  readonly scale?: number;
}

/**
 * `query` is [..., heads, queries, depth], and `key` and `value` are [..., keyHeads, keys, depth]. With fewer key heads,
 * each serves a run of neighbouring query heads. A query that sees no key gives zeros.
 */
export function attention(g: Builder, query: Value, key: Value, value: Value, options: AttentionOptions = {}): Value {
  const operation = "attention";
  for (const operand of [query, key, value]) requireRank(operation, "an operand", operand, 2, Infinity);
  const groups = keyGroups(g, query, key);
  const byGroup = (x: Value): Value => (groups ? splitChannels(g, operation, x, x.shape.length - 3, groups) : x);
  const shared = (x: Value): Value => (groups ? unsqueeze(g, widen(g, x), -3) : widen(g, x));

  return floatFormula(g, operation, query, (queries) => {
    const products = matmul(g, byGroup(queries), shared(key), { transposeB: true, operation });
    const { dtype, shape } = products;
    const ungrouped = groups ? shape.toSpliced(-4, 2, sz.product(shape.slice(-4, -2))) : shape;
    let scores = mul(g, products, options.scale ?? rsqrt(g, g.size(query.shape[query.shape.length - 1], dtype)));
    if (options.mask) {
      const mask = byGroup(broadcastTo(g, options.mask, ungrouped, operation));
      scores = mask.dtype === "bool" ? where(g, mask, scores, -Infinity) : add(g, scores, g.cast(mask, dtype));
    }
    if (options.causal) {
      scores = where(
        g,
        lessEqual(g, positions(g, shape.slice(-2), 1), horizonOf(g, query, options)),
        scores,
        -Infinity,
      );
    }
    const mayBeBlind = options.mask || (options.causal && !g.facts.decide(atLeast(options.causalOffset ?? 0, 0)));
    const result = matmul(g, (mayBeBlind ? guardedSoftmax : softmax)(g, scores, -1), shared(value), { operation });
    return groups ? flatten(g, result, -4, -3) : result;
  });
}

/** The last key that each query may see, as [queries, 1]. */
function horizonOf(g: Builder, query: Value, { causalOffset }: AttentionOptions): Value {
  const rows = positions(g, [query.shape[query.shape.length - 2], 1], 0);
  return causalOffset ? add(g, rows, g.size(causalOffset, "int32")) : rows;
}

/** The number of key heads, where query heads share them in a way that broadcasting cannot express. */
function keyGroups(g: Builder, query: Value, key: Value): number | undefined {
  const [heads, keyHeads] = [query.shape.at(-3) ?? 1, key.shape.at(-3) ?? 1];
  if (heads === 1 || keyHeads === 1 || g.facts.decide(equal(heads, keyHeads)) !== false) return undefined;
  return g.facts.concrete(keyHeads);
}
