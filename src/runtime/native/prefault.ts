/**
 * Has the system clear pages on another thread, before they are needed. Clearing is most of the time that packing
 * weights takes, and threads that pack side by side would both clear each huge page that they meet together.
 */

import { compileX64 } from "../../backends/x64/x64.ts";
import { readWord, WORD_BYTES } from "../../lower/cpu/frame.ts";
import { buildFunction } from "../../ssa/builder.ts";
import type { Target } from "../../ssa/ssa.ts";
import { Words } from "../cpu/words.ts";
import type { Range } from "../free-list.ts";
import { mapCode } from "./executable-pages.ts";
import { type BackgroundFunction, PAGE_BYTES, type System } from "./system-node.ts";

/** The range must stay mapped. It may be in use meanwhile. */
export type Prefault = (range: Range) => void;

export function prefaulter(system: System, target: Target): Prefault {
  let touch: BackgroundFunction | undefined;
  let isBusy = false;
  const record = new Uint8Array(2 * WORD_BYTES);
  return ({ start, end }) => {
    if (isBusy || !system.callableElsewhere) return;
    touch ??= system.callableElsewhere(mapTouch(system, target));
    const words = new Words(() => record);
    words.set(0, start);
    words.set(1, end);
    isBusy = true;
    // It is only advice, so a call that cannot be made is no error.
    const done = (): void => {
      isBusy = false;
    };
    touch(system.addressOf(record)).then(done, done);
  };
}

/** Adding zero atomically is a write that changes nothing. `madvise` would lock out the engine's own mappings. */
function mapTouch(system: System, target: Target): number {
  const touch = buildFunction("touch", target, 1, (b, [record]) => {
    const [start, end] = [readWord(b, record, 0), readWord(b, record, 1)];
    b.for(start, end, PAGE_BYTES, [], (base) => void b.atomic("add", "i32", { base, offset: 0 }, 0));
    return 0;
  });
  const { bytes, entries } = compileX64({ functions: [touch], exports: [touch] }, target);
  return mapCode(system, bytes).address + entries[0];
}
