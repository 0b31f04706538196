/** A digest of a typed graph. */

import { sha256 } from "#host/formats/sha256";
import type { Graph } from "../graph/graph.ts";

/**
 * It covers every field of every object in the graph, so nothing that the compiler reads can be overlooked. An object is
 * spelt where it first appears, and by number from then on. Nodes come after their operands, so that never nests deeply.
 */
export function fingerprint(graph: Graph): string {
  const numbers = new Map<object, number>();
  const spell = (_: string, item: unknown): unknown => {
    if (typeof item === "bigint") return { bigint: String(item) };
    if (Object.is(item, -0)) return { number: "-0" };
    if (typeof item === "number" && !Number.isFinite(item)) return { number: String(item) };
    if (typeof item !== "object" || item === null) return item;
    if (numbers.has(item)) return `#${numbers.get(item)}`;
    numbers.set(item, numbers.size);
    // Under Jest a map may come from another realm, and then be no instance of our `Map`.
    if (["Map", "Set"].includes(Reflect.get(item, Symbol.toStringTag))) return [...(item as Set<unknown>)];
    return ArrayBuffer.isView(item) ? sha256([item as Uint8Array]) : item;
  };
  return sha256(JSON.stringify(graph, spell));
}
