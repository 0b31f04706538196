/** The machine code that the native device needs besides its programs. The build puts the values in this file's place. */

import { label } from "../../backends/machine/assembly.ts";
import { compileModule, type Foreign, type Isa } from "../../backends/machine/module.ts";
import type { Convention } from "../../backends/machine/selector.ts";
import { probe } from "../../backends/x64/abi.ts";
import { assemble } from "../../backends/x64/encode.ts";
import { present } from "../../error.ts";
import type { Abi, NativeSupport, Routines } from "../../image/support.ts";
import { exitHandler, supportFunctions } from "../../lower/cpu/support.ts";
import type { SsaFunction } from "../../ssa/ssa.ts";
import { MACHINES } from "../machines.ts";

function routinesOf<Name extends string>(
  isa: Isa,
  foreign: Foreign,
  exported: Readonly<Record<Name, SsaFunction>>,
  others: readonly SsaFunction[],
): Routines<Name> {
  const exports = Object.values<SsaFunction>(exported);
  const { bytes, entries } = compileModule({ functions: [...others, ...exports], exports }, isa, foreign);
  return {
    bytes,
    entries: Object.fromEntries(Object.keys(exported).map((name, i) => [name, entries[i]])) as Record<Name, number>,
  };
}

function supportFor(isa: Isa, convention: Convention): NativeSupport {
  const { exported, others } = supportFunctions(isa.target);
  return {
    routines: routinesOf(isa, { convention }, exported, others),
    exitHandler: routinesOf(isa, { convention, jumpsOn: true }, { run: exitHandler(isa.target) }, []),
  };
}

function x64Support(convention: Convention): NativeSupport {
  const labels = [label("cpuid"), label("xgetbv")];
  const { bytes, offsets } = assemble([
    ...probe(labels[0], "cpuid", convention),
    ...probe(labels[1], "xgetbv", convention),
  ]);
  const [cpuid, xgetbv] = labels.map((each) => present(offsets.get(each), "probe"));
  return { ...supportFor(MACHINES.avx2[0], convention), probes: { bytes, entries: { cpuid, xgetbv } } };
}

/** It uses no vectors, so that of an architecture's first instruction set serves the others. */
export const NATIVE_SUPPORT: Readonly<Record<Abi, NativeSupport>> = {
  x64: x64Support("standard"),
  "x64-windows": x64Support("windows"),
  arm64: supportFor(MACHINES.neon[0], "standard"),
};
