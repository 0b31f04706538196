/** The routines of `NativeSupport`, which says what each does. */

import { FRAME, Status, WORD_BYTES } from "../../image/frame.ts";
import { CALL, EXIT_CALLS, type NativeSupport, SLICE } from "../../image/support.ts";
import { POOL } from "../../image/thread-pool.ts";
import { buildFunction, type SsaBuilder } from "../../ssa/builder.ts";
import type { SsaFunction, Target, Value } from "../../ssa/ssa.ts";
import { readWord, writeWord } from "./frame.ts";
import { dismissal, poolFunctions } from "./pool.ts";

/** The least that any system has. */
const PAGE_BYTES = 4096;
const CALL_BYTES = CALL.size * WORD_BYTES;

function makeCall(b: SsaBuilder, call: Value): Value {
  const [callee, ...operands] = Array.from({ length: CALL.size }, (_, word) => readWord(b, call, word));
  return b.callForeign(callee, ...operands);
}

export interface SupportFunctions {
  readonly exported: Readonly<Record<keyof NativeSupport["routines"]["entries"], SsaFunction>>;
  /** Those that they call. */
  readonly others: readonly SsaFunction[];
}

export function supportFunctions(target: Target): SupportFunctions {
  const { drain, serve } = poolFunctions(target);
  const caller = buildFunction("caller", target, 1, (b, [call]) => makeCall(b, call));
  const enter = buildFunction("enter", target, 2, (b, [entry, frame]) => b.call(entry, frame));
  const equip = buildFunction("equip", target, 1, (b, [pool]) => {
    writeWord(b, pool, POOL.caller, b.functionAddress(caller));
    return 0;
  });
  // Adding zero atomically is a write that changes nothing.
  const touch = buildFunction("touch", target, 1, (b, [record]) => {
    b.for(
      readWord(b, record, 0),
      readWord(b, record, 1),
      PAGE_BYTES,
      [],
      (base) => void b.atomic("add", "i32", { base, offset: 0 }, 0),
    );
    return 0;
  });
  const slice = buildFunction("slice", target, 1, (b, [record]) => buildSlice(b, record));
  return { exported: { enter, equip, dismiss: dismissal(target), serve, touch, slice }, others: [caller, drain] };
}

function buildSlice(b: SsaBuilder, record: Value): number {
  const now = (): Value => {
    makeCall(b, b.add(record, SLICE.clock * WORD_BYTES));
    return b.add(b.mul(readWord(b, record, SLICE.time), 1e9), readWord(b, record, SLICE.time + 1));
  };
  const frame = readWord(b, record, SLICE.frame);
  const [fuel, start] = [readWord(b, frame, FRAME.fuel), now()];
  b.loop([], () => {
    writeWord(b, frame, FRAME.fuel, fuel);
    const status = b.call(readWord(b, record, SLICE.entry), frame);
    b.if(b.ne(status, Status.OutOfFuel), () => b.return(status));
    return { next: [], repeat: b.lt(b.sub(now(), start), readWord(b, record, SLICE.ticks)) };
  });
  return Status.OutOfFuel;
}

/** It gives the last call, for its entry point to jump to. */
export const exitHandler = (target: Target): SsaFunction =>
  buildFunction("exit", target, 1, (b, [calls]) => {
    const last = b.add(calls, (EXIT_CALLS - 1) * CALL_BYTES);
    b.for(
      calls,
      last,
      CALL_BYTES,
      [],
      (call) => void b.if(b.ne(readWord(b, call, CALL.function), 0), () => void makeCall(b, call)),
    );
    return last;
  });
