/**
 * Has the system clear pages on another thread, before they are needed. Clearing is most of the time that packing
 * weights takes, and threads that pack side by side would both clear each huge page that they meet together. The
 * pages are written to, since `madvise` would lock out the engine's own mappings.
 */

import { WORD_BYTES } from "../../image/frame.ts";
import { Words } from "../cpu/words.ts";
import type { Range } from "../free-list.ts";
import type { BackgroundFunction, System } from "./system-node.ts";

/** The range must stay mapped. It may be in use meanwhile. */
export type Prefault = (range: Range) => void;

/** `routine` is the address of the support routine `touch`. */
export function prefaulter(system: System, routine: number): Prefault {
  let touch: BackgroundFunction | undefined;
  let isBusy = false;
  const record = new Uint8Array(2 * WORD_BYTES);
  return ({ start, end }) => {
    if (isBusy || !system.callableElsewhere) return;
    touch ??= system.callableElsewhere(routine);
    const words = new Words(() => record);
    words.set(0, start);
    words.set(1, end);
    isBusy = true;
    // It is only advice, so a call that cannot be made is no error.
    const done = (): void => {
      isBusy = false;
    };
    touch(system.addressOf(record), 0).then(done, done);
  };
}
