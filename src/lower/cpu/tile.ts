/** What the parts of the contraction template tell each other. kernel/tiling.ts has the picture and the words. */

import type { Axis, Product } from "../../kernel/kernel.ts";
import type { RegisterTiling } from "../../kernel/tiling.ts";
import type { Value } from "../../ssa/ssa.ts";
import type { Block } from "../summation.ts";

/** A product with its tiling, whose axes have been looked up. */
export interface TiledProduct extends Product, Omit<RegisterTiling, "columns" | "rows"> {
  readonly columns: Axis;
  readonly rows: Axis | undefined;
}

/** One register tile: its shape, and where it is. */
export interface Tile {
  readonly rows: number;
  readonly vectors: number;
  /** How many lanes of the last vector are within the columns, if not all. */
  readonly lastLanes: Value | undefined;
  /** The first row, and where it is in its block. */
  readonly row: Value;
  readonly rowInBlock: Value;
  readonly panel: Value;
  /** The first column, within a panel of `width`. */
  readonly column: Value;
  readonly width: number;
  /** The terms that it sums. */
  readonly terms: Block;
  /** Whether it is the usual tile of its kernel, and so worth unrolling. */
  readonly isMain: boolean;
  /** How many tiles of its block share the prefetching of the next panel, as in the tiling. */
  readonly prefetchers: number;
  /** True when the block has so few tiles that each prefetches half of the next panel. Only the main tile asks. */
  readonly isShort?: Value;
}
