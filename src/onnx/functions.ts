/** The operators that a model defines for itself. */

import type { SourceFunction, SourceGraph, SourceNode } from "../graph/source.ts";

const functionTables = new WeakMap<SourceGraph, ReadonlyMap<string, SourceFunction>>();
const fullName = ({ domain, operator }: SourceFunction | SourceNode): string => JSON.stringify([domain, operator]);

export function findFunction(model: SourceGraph, node: SourceNode): SourceFunction | undefined {
  if (model.functions.length === 0) return undefined;
  const table =
    functionTables.get(model) ?? new Map(model.functions.toReversed().map((each) => [fullName(each), each]));
  functionTables.set(model, table);
  return table.get(fullName(node));
}
