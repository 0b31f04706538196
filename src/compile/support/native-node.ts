/** The machine code that the native device needs besides its programs. The build puts the values in this file's place. */

import { probe } from "../../backends/x64/abi.ts";
import { type Line, label } from "../../backends/x64/assembly.ts";
import { assemble } from "../../backends/x64/encode.ts";
import { AVX2, compileX64 } from "../../backends/x64/x64.ts";
import { present } from "../../error.ts";
import { type NativeSupport, PAGE_BYTES, type Routines } from "../../image/support.ts";
import { ISAS, type Isa } from "../../image/target.ts";
import { readWord } from "../../lower/cpu/frame.ts";
import { dismissal, poolFunctions } from "../../lower/cpu/pool.ts";
import { buildFunction } from "../../ssa/builder.ts";
import { x64BackEnd } from "../x64-node.ts";
import { exitHandler, sliceRunner } from "./x64-stubs.ts";

function probes(): NativeSupport["probes"] {
  const labels = [label("cpuid"), label("xgetbv")];
  const { bytes, offsets } = assemble([...probe(labels[0], "cpuid"), ...probe(labels[1], "xgetbv")]);
  const [cpuid, xgetbv] = labels.map((each) => present(offsets.get(each), "probe"));
  return { bytes, entries: { cpuid, xgetbv } };
}

function helpers(isa: Isa): NativeSupport["helpers"][Isa] {
  const { target } = x64BackEnd(isa);
  const { drain, serve } = poolFunctions(target);
  const dismiss = dismissal(target);
  const { bytes, entries } = compileX64({ functions: [drain, serve, dismiss], exports: [serve, dismiss] }, target);
  return { bytes, entries: { serve: entries[0], dismiss: entries[1] } };
}

/** Adding zero atomically is a write that changes nothing. */
function pageToucher(): NativeSupport["pageToucher"] {
  const touch = buildFunction("touch", AVX2, 1, (b, [record]) => {
    const [start, end] = [readWord(b, record, 0), readWord(b, record, 1)];
    b.for(start, end, PAGE_BYTES, [], (base) => void b.atomic("add", "i32", { base, offset: 0 }, 0));
    return 0;
  });
  const { bytes, entries } = compileX64({ functions: [touch], exports: [touch] }, AVX2);
  return { bytes, entries: { touch: entries[0] } };
}

const alone = (lines: readonly Line[]): Routines<"run"> => ({ bytes: assemble(lines).bytes, entries: { run: 0 } });

export const NATIVE_SUPPORT: NativeSupport = {
  probes: probes(),
  helpers: Object.fromEntries(ISAS.map((isa) => [isa, helpers(isa)])) as NativeSupport["helpers"],
  pageToucher: pageToucher(),
  sliceRunner: alone(sliceRunner()),
  exitHandler: alone(exitHandler()),
};
