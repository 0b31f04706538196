/** What every view of an exploration is given. */

import type { Lookup } from "./lookup.ts";

/** A new object for each choice, so that choosing a part again brings it back into sight. */
export interface Selection {
  readonly id: number;
  /** It was chosen where it stands in the graph, which must not then move under the pointer. */
  readonly inSight: boolean;
}

export interface ViewProps {
  readonly lookup: Lookup;
  readonly selection: Selection | undefined;
  /** The parts that the search finds, if there is one. */
  readonly found: ReadonlySet<number> | undefined;
  select(id: number | undefined, inSight?: boolean): void;
}
