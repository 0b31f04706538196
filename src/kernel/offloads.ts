/**
 * Long sums in a scatter. Any number of its updates may meet in one element, whose total would then drift, and a second
 * word for every element would double the traffic to memory. So one update in each block *offloads* its destination: the
 * total there moves to a slot for that block, and the destination starts again from zero. The more updates an element
 * takes, the more often it is offloaded. A second scatter, with one update for each block, then adds the slots back.
 */

import type { Size } from "../graph/size.ts";
import * as sz from "../graph/size.ts";

/** The updates in a block. The last few, which fill no block, offload nothing. */
export const OFFLOAD_BLOCK = 512;

/** Odd, and near the golden section of a block, so that successive blocks choose places far apart. */
const STRIDE = 197;

/** Modulo the block's length, the place of the update that offloads. A fixed one would miss most periodic indices. */
export const offloadingPlace = (block: Size): Size => sz.add(sz.mul(block, STRIDE), sz.floorDiv(block, OFFLOAD_BLOCK));

export const offloadingUpdate = (block: Size): Size =>
  sz.add(sz.mul(block, OFFLOAD_BLOCK), sz.mod(offloadingPlace(block), OFFLOAD_BLOCK));
