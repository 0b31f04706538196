/** Writes a weight again from its packed copy, by running the copies that packed it backward. */

import type { StridedCopy } from "../../image/image.ts";
import type { Stages } from "../../stages.ts";
import type { HostWeight } from "../weight.ts";
import type { Block } from "./host.ts";

/** Unpacking pauses after about this many bytes, which take a millisecond or two. */
const BYTES_BETWEEN_PAUSES = 2 ** 20;

/** Makes `packed` the backup of `original`. Gives the same block, which now lasts for as long as either needs it. */
export function asBackup(packed: Block, original: HostWeight, copies: readonly StridedCopy[], width: number): Block {
  const release = afterTwoCalls(packed);
  original.backUp({ restore: restorer(packed, copies, width), release });
  return { ...packed, free: release };
}

// These are functions of their own, so that their closures do not keep the original alive.

function afterTwoCalls(block: Block): () => void {
  let holders = 2;
  return () => {
    if (--holders === 0) block.free();
  };
}

function restorer(packed: Block, copies: readonly StridedCopy[], width: number): (bytes: Uint8Array) => Stages {
  return function* (bytes) {
    for (const copy of copies) yield* copyBackward(copy, width, packed.bytes(), bytes);
  };
}

/** `width` is the bytes in an element. */
function* copyBackward(copy: StridedCopy, width: number, target: Uint8Array, source: Uint8Array): Stages {
  const outer = [...copy.loops];
  const inner = outer.pop() ?? { trips: 1, sourceStep: 0, targetStep: 0 };
  const rows = outer.reduce((count, { trips }) => count * trips, 1);
  const rowsAtOnce = Math.ceil(BYTES_BETWEEN_PAUSES / (inner.trips * width));
  const copyRows = (first: number, end: number): void => {
    const [sourceStride, targetStride] = [inner.sourceStep * width, inner.targetStep * width];
    for (let row = first; row < end; row++) {
      let to = copy.sourceOffset * width;
      let from = copy.targetOffset * width;
      for (let level = outer.length - 1, rest = row; level >= 0; level--) {
        const { trips, sourceStep, targetStep } = outer[level];
        to += (rest % trips) * sourceStep * width;
        from += (rest % trips) * targetStep * width;
        rest = Math.floor(rest / trips);
      }
      for (let trip = 0; trip < inner.trips; trip++, to += sourceStride, from += targetStride) {
        for (let byte = 0; byte < width; byte++) source[to + byte] = target[from + byte];
      }
    }
  };
  for (let first = 0; first < rows; first += rowsAtOnce) {
    copyRows(first, Math.min(rows, first + rowsAtOnce));
    yield;
  }
}
