/** An outline is all that the compiler sees of a model. So its digest can key the cache, and another thread can compile it. */

import { sha256 } from "#host/formats/sha256";
import { graphFromTree } from "../../formats/saved/document.ts";
import { type Constant, isSealed } from "../../graph/constant.ts";
import type { Declarations } from "../../graph/declarations.ts";
import { OWN_DOMAIN, type SourceGraph } from "../../graph/source.ts";

export interface Outline {
  /** The graph in JSON, as a saved program has it. */
  readonly text: string;
  /** By the positions that the text has for them. The large ones are sealed, and the rest may be views of a file. */
  readonly constants: readonly Constant[];
  readonly declared: Declarations;
  /** The positions of the outputs to compute, if not all. */
  readonly fetched?: readonly number[];
  /** Whether all its products `mayRound`. */
  readonly roundsProducts?: boolean;
}

export const isTraced = ({ nodes }: SourceGraph): boolean => nodes.some(({ domain }) => domain === OWN_DOMAIN);

export function graphOf({ text, constants, fetched }: Outline): SourceGraph {
  const graph = graphFromTree(JSON.parse(text), constants, Number.POSITIVE_INFINITY);
  return fetched ? { ...graph, outputs: fetched.map((position) => graph.outputs[position]) } : graph;
}

export function digestOf({ text, constants, fetched, roundsProducts = false }: Outline): string {
  const types = constants.map((data) => (isSealed(data) ? data : [data.dtype, data.shape]));
  const elements = constants.flatMap((data) => (isSealed(data) ? [] : data.bytes));
  return [sha256(text), sha256(JSON.stringify([types, fetched, roundsProducts])), sha256(elements)].join();
}
