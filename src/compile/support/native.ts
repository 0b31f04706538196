/** The machine code that the native device needs besides its programs. */

import { probe } from "../../backends/x64/abi.ts";
import { type Line, label } from "../../backends/x64/assembly.ts";
import { assemble } from "../../backends/x64/encode.ts";
import { compileX64 } from "../../backends/x64/x64.ts";
import { present } from "../../error.ts";
import type { NativeSupport, Routines } from "../../image/support.ts";
import { readWord } from "../../lower/cpu/frame.ts";
import { dismissal, poolFunctions } from "../../lower/cpu/pool.ts";
import { buildFunction } from "../../ssa/builder.ts";
import { X64_TARGETS } from "../cpu.ts";
import { exitHandler, sliceRunner } from "./x64-stubs.ts";

const alone = (lines: readonly Line[]): Routines<"run"> => ({ bytes: assemble(lines).bytes, entries: { run: 0 } });

export const NATIVE_SUPPORT: NativeSupport = {
  probes() {
    const labels = [label("cpuid"), label("xgetbv")];
    const { bytes, offsets } = assemble([...probe(labels[0], "cpuid"), ...probe(labels[1], "xgetbv")]);
    const [cpuid, xgetbv] = labels.map((each) => present(offsets.get(each), "probe"));
    return { bytes, entries: { cpuid, xgetbv } };
  },

  helpers(isa) {
    const target = X64_TARGETS[isa];
    const { drain, serve } = poolFunctions(target);
    const dismiss = dismissal(target);
    const { bytes, entries } = compileX64({ functions: [drain, serve, dismiss], exports: [serve, dismiss] }, target);
    return { bytes, entries: { serve: entries[0], dismiss: entries[1] } };
  },

  pageToucher(isa, pageBytes) {
    // Adding zero atomically is a write that changes nothing.
    const touch = buildFunction("touch", X64_TARGETS[isa], 1, (b, [record]) => {
      const [start, end] = [readWord(b, record, 0), readWord(b, record, 1)];
      b.for(start, end, pageBytes, [], (base) => void b.atomic("add", "i32", { base, offset: 0 }, 0));
      return 0;
    });
    const { bytes, entries } = compileX64({ functions: [touch], exports: [touch] }, X64_TARGETS[isa]);
    return { bytes, entries: { touch: entries[0] } };
  },

  sliceRunner: () => alone(sliceRunner()),
  exitHandler: (end, munmap, pageBytes) => alone(exitHandler(end, munmap, pageBytes)),
};
